//! Prints the files that are derived from the API types, as a JSON object of contents by path.
//! `cargo xtask generate` writes or checks them.

mod reference;

use std::collections::BTreeMap;

const HEADER: &str = "# Generated from crates/api by `cargo xtask generate`. Do not edit.\n";

fn main() -> anyhow::Result<()> {
    let crds = sluice_api::all_crds();
    let mut files = BTreeMap::from([("docs/reference.md".to_owned(), reference::page(&crds))]);
    for crd in &crds {
        let yaml = format!("{HEADER}{}", serde_saphyr::to_string(crd)?);
        for directory in ["deploy/crds", "charts/sluice-crds/crds-source"] {
            files.insert(format!("{directory}/{}.yaml", crd.spec.names.plural), yaml.clone());
        }
    }
    Ok(serde_json::to_writer(std::io::stdout().lock(), &files)?)
}
