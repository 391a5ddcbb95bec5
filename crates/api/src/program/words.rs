//! Reads a container's `command` and `args` for the words that one program is started with.

use k8s_openapi::api::core::v1::Container;

/// A program's arguments, as far as the pod shows them.
#[derive(Default)]
pub struct Invocation {
    /// The word that names it. Without one, the image's entrypoint starts it.
    pub program: Option<String>,
    /// No script of the image's comes in between, which could add arguments.
    pub is_direct: bool,
    pub arguments: Vec<String>,
    /// The words of a script's other commands, which may turn files into the program's own.
    pub preparations: Vec<String>,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

impl Invocation {
    pub fn of(container: &Container, programs: &[String]) -> Self {
        let has_command = container.command.as_ref().is_some_and(|words| !words.is_empty());
        let words = container.command.iter().chain(&container.args).flatten();
        let words: Vec<_> = words.map(|word| expanded(word, container)).collect();
        let runs_script = |pair: &[String]| pair[0].starts_with('-') && pair[0].ends_with('c');
        let is_shell = words.first().is_some_and(|it| ["sh", "bash", "ash", "dash"].contains(&file_name(it)));
        let commands = match words.windows(2).find(|pair| is_shell && runs_script(pair)) {
            Some(pair) => simple_commands(&pair[1]),
            None => vec![words.clone()],
        };
        let read = |words: &Vec<String>| {
            let starts_another = |word: &String| {
                ["--", "exec", "tini", "dumb-init"].contains(&file_name(word))
                    || word.ends_with(".sh")
                    || word.ends_with("entrypoint")
            };
            let at = (0..words.len()).find(|at| {
                programs.iter().any(|it| it == file_name(&words[*at]))
                    && (*at == 0 || starts_another(&words[at - 1]))
            })?;
            Some(Self {
                program: Some(words[at].clone()),
                is_direct: (has_command || is_shell) && (at == 0 || words[at - 1] == "exec"),
                arguments: words[at + 1..].into(),
                preparations: Vec::new(),
            })
        };
        let others = commands.iter().filter(|words| is_shell && read(words).is_none()).flatten();
        let preparations = others.map(|word| word.trim_start_matches('<').into()).collect();
        let arguments = if has_command || is_shell { Vec::new() } else { words };
        let found = commands.iter().rev().find_map(read);
        Self { preparations, ..found.unwrap_or(Self { arguments, ..Self::default() }) }
    }

    /// Each of these flags that is given, with its value, in order.
    pub fn values<'a>(&'a self, flags: &'a [String]) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.arguments.iter().enumerate().filter_map(move |(at, word)| {
            flags.iter().find_map(|flag| match word.strip_prefix(flag.as_str())? {
                "" => Some((flag.as_str(), self.arguments.get(at + 1)?.as_str())),
                rest => Some((flag.as_str(), rest.strip_prefix('=')?)),
            })
        })
    }

    /// The last one counts.
    pub fn value<'a>(&'a self, flag: &'a String) -> Option<&'a str> {
        self.values(std::slice::from_ref(flag)).last().map(|(_, value)| value)
    }
}

/// With the variables that the pod spells out filled in, as the kubelet or a shell would.
fn expanded(word: &str, container: &Container) -> String {
    let literal = container.env.iter().flatten().filter_map(|it| Some((&it.name, it.value.as_deref()?)));
    literal.filter(|_| word.contains('$')).fold(word.into(), |word, (name, value)| {
        let filled = word.replace(&format!("$({name})"), value).replace(&format!("${{{name}}}"), value);
        // Values can name other variables, and so double the word at each step.
        if filled.len() > 65_536 { word } else { filled }
    })
}

fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for line in script.replace("\\\n", " ").lines() {
        let mut command = Vec::new();
        for word in shlex::split(line).unwrap_or_default() {
            // A word with a space was in quotes, and so was its semicolon.
            match word.strip_suffix(';').filter(|_| !word.contains(' ')) {
                Some(last) => command.extend((!last.is_empty()).then(|| last.to_owned())),
                None if ["&&", "||", "&", "|"].contains(&word.as_str()) => {}
                None => {
                    command.push(word);
                    continue;
                }
            }
            commands.push(std::mem::take(&mut command));
        }
        commands.push(command);
    }
    commands
}
