//! Finding out whether a pod seems cut off only because its status object is refused. A hub that meets the refusal has
//! nowhere to record it.

use kube::api::PostParams;
use sluice_api::ConfigMapSetPodStatus;
use sluice_index::SeenPod;
use sluice_rollout::notes::Notes;

use super::scope::Scope;

pub async fn find_refusal(
    scope: &Scope<'_>,
    uid: Option<&str>,
    pods: &[SeenPod],
    notes: &mut Notes,
) -> anyhow::Result<()> {
    let Some(seen) = pods.iter().find(|seen| Some(&*seen.pod.uid) == uid) else { return Ok(()) };
    let object = sluice_hub::empty_status(&scope.key.name, &seen.pod);
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let refusal = match scope.reader::<ConfigMapSetPodStatus>().create(&params, &object).await {
        Err(kube::Error::Api(status)) => (status.code != 409).then_some(status.message),
        result => result.map(|_| None)?,
    };
    // The wording may differ each time, and each write of status brings another pass.
    if refusal.is_some() != notes.report_refusal.is_some() {
        notes.report_refusal = refusal;
        scope.again();
    }
    Ok(())
}
