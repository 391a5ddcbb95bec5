//! Running kubectl, helm, the plugin and other programs, from the root of the checkout.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

#[must_use = "a program does nothing until it is run"]
pub struct Program(pub Command);

#[derive(Debug)]
pub struct Output {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    pub fn new(name: &str) -> Self {
        let mut command = Command::new(name);
        command.current_dir(crate::checkout("")).stdin(Stdio::null());
        command.envs(crate::control_plane::entered().map(|(kubeconfig, _)| ("KUBECONFIG", kubeconfig)));
        Self(command)
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl ToString) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.to_string().as_bytes()).and_then(|()| file.rewind()).unwrap();
        self.0.stdin(file);
        self
    }

    #[track_caller]
    pub fn output(mut self) -> Output {
        let output = match self.0.output() {
            Ok(output) => output,
            Err(error) => panic!("cannot run {:?}: {error}", self.0),
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Output {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The standard output of a run that must succeed.
    #[track_caller]
    pub fn succeeds(self) -> String {
        let (command, output) = (format!("{:?}", self.0), self.output());
        assert!(
            output.code == 0,
            "{command} exited with {}\n{}{}",
            output.code,
            output.stdout,
            output.stderr
        );
        output.stdout
    }

    /// All the output of a run that must fail.
    #[track_caller]
    pub fn fails(self) -> String {
        let (command, output) = (format!("{:?}", self.0), self.output());
        assert!(output.code != 0, "{command} succeeded\n{}{}", output.stdout, output.stderr);
        output.stdout + &output.stderr
    }
}
