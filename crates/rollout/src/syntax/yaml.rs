//! YAML, built from the parser's events into a tree that keeps positions. An alias shares its anchor's
//! node, and each node knows its size when written out, so a bomb is refused before anything is copied.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Marker, Options, Parser, ScalarStyle, Tag};

use super::{ALIAS_BYTES, ALIAS_VALUES, DEPTH, Fault, Position};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// YAML 1.2's core schema.
    Core,
    /// Also YAML 1.1's `yes`, `no`, `on` and `off`, as kubectl has it.
    Kubectl,
}

pub struct Node {
    at: Position,
    kind: Kind,
    values: usize,
    bytes: usize,
    depth: usize,
}

enum Kind {
    Scalar(Value),
    /// The key `<<`.
    Merge,
    List(Vec<Rc<Node>>),
    /// Keys and values in turn.
    Map(Vec<Rc<Node>>),
}

/// The file's documents, without the empty ones.
pub fn parse(text: &str, dialect: Dialect) -> Result<Vec<Rc<Node>>, Fault> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut tree = Tree::default();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| Fault::new(position(error.marker()), error.info()))?;
        let at = position(&span.start);
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let kind = scalar(&text, style, tag.as_deref(), dialect);
                tree.add(Node { at, kind, values: 1, bytes: text.len(), depth: 0 }, anchor)?;
            }
            Event::SequenceStart(_, anchor, _) => tree.open(at, Kind::List(Vec::new()), anchor)?,
            Event::MappingStart(_, anchor, _) => tree.open(at, Kind::Map(Vec::new()), anchor)?,
            Event::SequenceEnd | Event::MappingEnd => tree.close()?,
            Event::Alias(anchor) => tree.alias(at, anchor)?,
            _ => {}
        }
    }
    tree.documents.retain(|root| !matches!(root.kind, Kind::Scalar(Value::Null)));
    Ok(tree.documents)
}

#[derive(Default)]
struct Tree {
    documents: Vec<Rc<Node>>,
    /// The lists and maps being read, each with its anchor's number, or 0.
    open: Vec<(Node, usize)>,
    anchors: HashMap<usize, Rc<Node>>,
    aliased_values: usize,
    aliased_bytes: usize,
}

impl Tree {
    fn open(&mut self, at: Position, kind: Kind, anchor: usize) -> Result<(), Fault> {
        self.open.push((Node { at, kind, values: 1, bytes: 0, depth: 1 }, anchor));
        self.check_depth(at, 0)
    }

    fn close(&mut self) -> Result<(), Fault> {
        let Some((node, anchor)) = self.open.pop() else { return Ok(()) };
        node.check_keys()?;
        self.add(node, anchor)
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), Fault> {
        let node = Rc::new(node);
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        self.attach(node.at, node)
    }

    fn alias(&mut self, at: Position, anchor: usize) -> Result<(), Fault> {
        let node =
            self.anchors.get(&anchor).ok_or_else(|| Fault::new(at, "an alias is inside its own anchor"))?;
        self.aliased_values += node.values;
        self.aliased_bytes += node.bytes;
        if self.aliased_values > ALIAS_VALUES || self.aliased_bytes > ALIAS_BYTES {
            let limits = format!("{ALIAS_VALUES} values or {ALIAS_BYTES} bytes");
            return Err(Fault::new(at, format!("aliases expand to more than {limits}")));
        }
        self.attach(at, node.clone())
    }

    fn attach(&mut self, at: Position, node: Rc<Node>) -> Result<(), Fault> {
        self.check_depth(at, node.depth)?;
        match self.open.last_mut() {
            Some((
                Node { kind: Kind::List(children) | Kind::Map(children), values, bytes, depth, .. },
                _,
            )) => {
                *values += node.values;
                *bytes += node.bytes;
                *depth = (*depth).max(node.depth + 1);
                children.push(node);
            }
            _ => self.documents.push(node),
        }
        Ok(())
    }

    fn check_depth(&self, at: Position, below: usize) -> Result<(), Fault> {
        match self.open.len() + below > DEPTH {
            true => Err(Fault::new(at, format!("nested more than {DEPTH} levels deep"))),
            false => Ok(()),
        }
    }
}

impl Node {
    /// The node as JSON, with aliases and merge keys written out, and keys turned into text.
    pub fn value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::Merge => "<<".into(),
            Kind::List(items) => items.iter().map(|item| item.value()).collect(),
            Kind::Map(_) => {
                let mut map = Map::new();
                for (key, value) in self.entries() {
                    map.entry(key.name()).or_insert_with(|| value.value());
                }
                map.into()
            }
        }
    }

    /// Where the value at `path` starts.
    pub fn locate(&self, path: &[String]) -> Position {
        let Some((segment, rest)) = path.split_first() else { return self.at };
        let child = match &self.kind {
            Kind::List(items) => segment.parse().ok().and_then(|index: usize| items.get(index)).map(|n| &**n),
            _ => self.entries().into_iter().find(|(key, _)| key.name() == *segment).map(|(_, value)| value),
        };
        child.map_or(self.at, |child| child.locate(rest))
    }

    fn pairs(&self) -> impl Iterator<Item = (&Node, &Node)> {
        let children: &[_] = if let Kind::Map(children) = &self.kind { children } else { &[] };
        children.chunks_exact(2).map(|pair| (&*pair[0], &*pair[1]))
    }

    /// A map's own entries and then the merged ones, so that the first with a key is the one that counts.
    fn entries(&self) -> Vec<(&Node, &Node)> {
        let (merges, mut entries): (Vec<_>, Vec<_>) =
            self.pairs().partition(|(key, _)| matches!(key.kind, Kind::Merge));
        for (_, merged) in merges {
            match &merged.kind {
                Kind::List(maps) => entries.extend(maps.iter().flat_map(|map| map.entries())),
                _ => entries.extend(merged.entries()),
            }
        }
        entries
    }

    /// A key as text. A list or map is named by its place: quoting keys within keys doubles at each level.
    fn name(&self) -> String {
        match &self.kind {
            Kind::Scalar(Value::String(text)) => text.clone(),
            Kind::Scalar(other) => other.to_string(),
            _ => format!("(the key at {})", self.at),
        }
    }

    fn check_keys(&self) -> Result<(), Fault> {
        let mut seen = HashSet::new();
        for (key, _) in self.pairs() {
            if let Kind::Scalar(name) = &key.kind
                && !seen.insert(name)
            {
                return Err(Fault::new(key.at, format!("the key {name} is given twice: remove one")));
            }
        }
        Ok(())
    }
}

/// An application's own tag, such as `!include`, is passed over.
fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, dialect: Dialect) -> Kind {
    let is_text = match tag.and_then(Tag::core_suffix) {
        Some("int" | "float" | "bool" | "null") => false,
        Some("str") => true,
        _ => style != ScalarStyle::Plain,
    };
    let old = dialect == Dialect::Kubectl;
    Kind::Scalar(match text {
        _ if is_text => text.into(),
        "<<" => return Kind::Merge,
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if old => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if old => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str) -> Option<Value> {
    match text.strip_prefix(['-', '+']).unwrap_or(text) {
        ".inf" | ".Inf" | ".INF" => Some(float(if text.starts_with('-') { f64::MIN } else { f64::MAX })),
        digits if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') => None,
        _ if text.starts_with("0x") => integer(&text[2..], 16),
        _ if text.starts_with("0o") => integer(&text[2..], 8),
        _ => integer(text, 10).or_else(|| text.parse().ok().map(float)),
    }
}

pub fn integer(digits: &str, radix: u32) -> Option<Value> {
    let signed = i64::from_str_radix(digits, radix).map(Value::from);
    signed.or_else(|_| u64::from_str_radix(digits, radix).map(Value::from)).ok()
}

/// JSON has no infinity, so the largest number stands for it. NaN becomes null.
pub fn float(number: f64) -> Value {
    number.clamp(f64::MIN, f64::MAX).into()
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}
