//! Everything that CI checks. Test programs are built outside the cluster, where cargo has its network and
//! its user, and those of `tests/tests` run inside. What mostly waits runs beside other work.

use std::fs::{self, File};
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, Lifetime, Wanted};
use crate::image::recipe::Recipe;
use crate::process::{Run, step};
use crate::tools::{Tools, catalog};
use crate::workspace::{TestProgram, Workspace};
use crate::{chaos, generate, install, upgrade, versions};

/// Cluster tests mostly wait, so more of them run at once than a small machine has cores.
const THREADS: &str = "--test-threads=4";

/// The suite that installs Sluice itself, and so gets a cluster without it.
const BARE_SUITE: &str = "packages";

/// Suites that need another cluster than that of the others, for which there is no time.
const LONG_SUITES: [&str; 3] = [upgrade::SUITE, versions::SUITE, "nodes"];

/// The suite whose tests have control planes of their own.
const PRIVATE_SUITE: &str = "platform";
/// Suites that run beside the others, one test at a time. With more, the kubelet falls far behind with pods' statuses.
const SIDE_SUITES: [&str; 6] = ["admission", "fleet", "hub", "rollout", "sources", "tooling"];
/// The suite that spends its time waiting for the kubelet's back-off. There is time only for these of its tests, one
/// at a time beside all others.
const PATIENT_SUITE: &str = "late";
const PATIENT_TESTS: [&str; 4] =
    ["crash_at_once", "crash_after_the_last_pod", "drain_and_failing_backend", "wrong_credential"];
/// The suite with real programs. There is time for three. The tests of the others are in modules of their names.
const PROGRAMS_SUITE: &str = "programs";
const PROGRAMS: [&str; 4] = ["nginx", "nginx-unprivileged", "haproxy", "coredns"];
/// The tests with the simulation, which computes for minutes and has no real timers.
const SIMULATION: &str = "decisions";
/// What the names of tests that need the cluster to themselves have in them.
const ALONE: &str = "::alone_";

pub fn everything(workspace: &Workspace) -> Result<()> {
    step("Checking formatting");
    workspace.cargo("fmt").args(["--all", "--check"]).run()?;
    step("Checking licences and duplicate dependencies");
    let mut deny = Tools::provide(workspace, &[catalog::CARGO_DENY])?.command("cargo-deny");
    deny.current_dir(&workspace.root).args(["check", "licenses", "bans", "sources"]).run()?;
    let download = |_: &File| {
        Tools::provide(workspace, &[catalog::OLDEST_API_SERVER])?;
        Tools::provide(workspace, catalog::CLUSTER).map(drop)
    };
    beside(download, || workspace.build_all())?;
    step("Checking generated files");
    generate::run(workspace, true)?;

    let (mut suites, units): (Vec<_>, Vec<_>) =
        workspace.build_tests(&[])?.into_iter().partition(|program| program.needs_cluster);
    suites.retain(|suite| !LONG_SUITES.contains(&suite.name.as_str()));
    let (simulation, units): (Vec<_>, Vec<_>) =
        units.into_iter().partition(|program| program.name == SIMULATION);

    workspace.cargo("test").args(["--workspace", "--doc", "--quiet"]).run()?;

    let (bare, suites): (Vec<_>, Vec<_>) = suites.into_iter().partition(|program| program.name == BARE_SUITE);
    let (cluster, left_out) = beside(logged(&units, unit), || {
        let cluster = Cluster::up(workspace, Wanted::nodes(1), Lifetime::ThisTask)?;
        install::install(workspace, &cluster)?;
        load_programs(workspace, &cluster, |name| PROGRAMS.contains(&name))
            .map(|left_out| (cluster, left_out))
    })?;
    run_suites(&cluster, &suites, &simulation, &left_out)?;
    workspace.build(&[chaos::PROGRAM])?;
    let lint = |log: &File| {
        yield_processors()?;
        let mut clippy = workspace.cargo("clippy");
        clippy.args(["--workspace", "--all-targets", "--", "--deny=warnings"]);
        clippy.stdout(log.try_clone()?).stderr(log.try_clone()?).run()
    };
    beside(lint, || {
        chaos::inside(workspace, &cluster, &chaos::SHORT)?;
        drop(cluster);
        let cluster = Cluster::bare(workspace, Wanted::nodes(1))?;
        run_inside(&cluster, &bare, &[])
    })?;
    step("All checks passed");
    Ok(())
}

/// Runs one suite on the running cluster.
pub fn suite(workspace: &Workspace, name: &str, arguments: &[String]) -> Result<()> {
    ensure!(name != upgrade::SUITE, "this suite needs the last release installed: run `cargo xtask upgrade`");
    let programs = workspace.build_tests(&["--test", name])?;
    if name == PRIVATE_SUITE {
        Tools::provide(workspace, &[catalog::OLDEST_API_SERVER])?;
    }
    let cluster = if name == BARE_SUITE {
        Cluster::bare(workspace, Wanted::nodes(1))?
    } else {
        Cluster::running(workspace)?
    };
    if name == PROGRAMS_SUITE {
        load_programs(workspace, &cluster, |_| true)?;
    }
    run_inside(&cluster, &programs, arguments)
}

/// Loads the wanted images of real programs, and returns the names of the others.
fn load_programs(
    workspace: &Workspace,
    cluster: &Cluster,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<String>> {
    let (wanted, others): (Vec<_>, Vec<_>) =
        Recipe::all(workspace)?.into_iter().partition(|(name, _)| is_wanted(name));
    for (name, recipe) in wanted {
        cluster.load(&recipe.image(&name, &Tools::of(workspace))?)?;
    }
    Ok(others.into_iter().map(|(name, _)| name).collect())
}

pub fn run_inside(cluster: &Cluster, programs: &[TestProgram], arguments: &[String]) -> Result<()> {
    run_each(programs, |program| inside(cluster, program, arguments))
}

/// A test that needs the cluster to itself would have all others wait, so those come last, beside what
/// does not use the cluster.
fn run_suites(
    cluster: &Cluster,
    suites: &[TestProgram],
    simulation: &[TestProgram],
    left_out: &[String],
) -> Result<()> {
    let (private, others): (Vec<_>, Vec<_>) = suites.iter().partition(|suite| suite.name == PRIVATE_SUITE);
    let (patient, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|suite| suite.name == PATIENT_SUITE);
    let (side, main): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|suite| SIDE_SUITES.contains(&suite.name.as_str()));
    let shared = |suite: &TestProgram| {
        let mut command = inside(cluster, suite, &["--skip".into(), ALONE.into()])?;
        command.args(
            left_out.iter().filter(|_| suite.name == PROGRAMS_SUITE).map(|name| format!("--skip={name}::")),
        );
        Ok(command)
    };
    let alone = |suite: &TestProgram| inside(cluster, suite, &[ALONE.into(), "--test-threads=1".into()]);
    let in_turn = |suite: &TestProgram| {
        inside(cluster, suite, &["--skip".into(), ALONE.into(), "--test-threads=1".into()])
    };
    let in_part = |suite: &TestProgram| {
        let mut command = in_turn(suite)?;
        command.args(PATIENT_TESTS);
        Ok(command)
    };
    let first = beside(logged(patient, in_part), || beside(logged(side, in_turn), || run_each(main, shared)));
    let apart = |log: &File| {
        let private = logged(private, shared)(log);
        yield_processors()?;
        private.and(logged(simulation, unit)(log))
    };
    first.and(beside(apart, || run_each(suites.iter().filter(|suite| suite.name != PATIENT_SUITE), alone)))
}

/// On Linux this is about one thread, and the programs that it starts.
fn yield_processors() -> Result<()> {
    Ok(rustix::process::nice(19).map(drop)?)
}

fn unit(program: &TestProgram) -> Result<Command> {
    let mut command = Command::new(&program.path);
    command.current_dir(&program.package).env("CARGO_MANIFEST_DIR", &program.package).arg("--quiet");
    Ok(command)
}

/// [`run_each`], with the output going to a log.
fn logged<'a>(
    programs: impl IntoIterator<Item = &'a TestProgram> + Send,
    command: impl Fn(&TestProgram) -> Result<Command> + Send,
) -> impl FnOnce(&File) -> Result<()> + Send {
    move |log| {
        run_each(programs, |program| {
            let mut command = command(program)?;
            command.stdout(log.try_clone()?).stderr(log.try_clone()?);
            Ok(command)
        })
    }
}

/// Runs `background` during `work`, and prints its log after both.
fn beside<T>(
    background: impl FnOnce(&File) -> Result<()> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let log = tempfile::NamedTempFile::new()?;
    thread::scope(|scope| {
        let background = scope.spawn(|| background(log.as_file()));
        let foreground = work();
        let background = background.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        step("Meanwhile");
        print!("{}", String::from_utf8_lossy(&fs::read(&log)?));
        background.and(foreground)
    })
}

fn inside(cluster: &Cluster, program: &TestProgram, arguments: &[String]) -> Result<Command> {
    let mut command = cluster.command_in(&program.package, &program.path)?;
    if !arguments.iter().any(|argument| argument.starts_with("--test-threads")) {
        command.arg(THREADS);
    }
    command.args(arguments.iter().filter(|argument| *argument != "--"));
    Ok(command)
}

/// Runs all the programs, even after one has failed.
fn run_each<'a>(
    programs: impl IntoIterator<Item = &'a TestProgram>,
    command: impl Fn(&TestProgram) -> Result<Command>,
) -> Result<()> {
    let mut failed = Vec::new();
    for program in programs {
        step(format_args!("Testing {}", program.name));
        if !command(program)?.finish()?.success() {
            failed.push(program.name.as_str());
        }
    }
    ensure!(failed.is_empty(), "tests failed in {}", failed.join(", "));
    Ok(())
}
