//! YAML, built from the parser's events into a tree that keeps positions. An alias shares its anchor's
//! node, and each node knows its size when written out, so a bomb is refused before anything is copied.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Marker, Options, Parser, ScalarStyle, Tag};

use super::size::{self, Size};
use super::{ALIAS_BYTES, ALIAS_VALUES, DEPTH, Fault, Position, scalar};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Dialect {
    /// A file to validate: YAML 1.2's core schema, within the limit on its size.
    #[default]
    Core,
    /// Manifests of any size, as kubectl reads them.
    Kubectl,
}

pub struct Node {
    at: Position,
    kind: Kind,
    /// With aliases written out, as are the next three.
    values: usize,
    size: usize,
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

pub struct File {
    /// Without the empty ones.
    pub documents: Vec<Rc<Node>>,
    /// The keys that are given a second time, which only [`Dialect::Kubectl`] allows.
    pub repeated: Vec<Fault>,
}

pub fn parse(text: &str, dialect: Dialect) -> Result<File, Fault> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut tree = Tree { dialect, ..Tree::default() };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| Fault::new(position(error.marker()), error.info()))?;
        let at = position(&span.start);
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let kind =
                    resolve(&text, style, tag.as_deref(), dialect).map_err(|cause| Fault::new(at, cause))?;
                tree.count(at, size::SCALAR)?;
                tree.add(
                    Node { at, kind, values: 1, size: size::SCALAR, bytes: text.len(), depth: 0 },
                    anchor,
                )?;
            }
            Event::SequenceStart(_, anchor, _) => {
                tree.open(at, Kind::List(Vec::new()), size::LIST, anchor)?
            }
            Event::MappingStart(_, anchor, _) => tree.open(at, Kind::Map(Vec::new()), size::MAP, anchor)?,
            Event::SequenceEnd | Event::MappingEnd => tree.close()?,
            Event::Alias(anchor) => tree.alias(at, anchor)?,
            _ => {}
        }
    }
    tree.documents.retain(|root| !matches!(root.kind, Kind::Scalar(Value::Null)));
    Ok(File { documents: tree.documents, repeated: tree.repeated })
}

#[derive(Default)]
struct Tree {
    dialect: Dialect,
    documents: Vec<Rc<Node>>,
    repeated: Vec<Fault>,
    /// The lists and maps being read, each with its anchor's number, or 0.
    open: Vec<(Node, usize)>,
    anchors: HashMap<usize, Rc<Node>>,
    size: Size,
    aliased_values: usize,
    aliased_bytes: usize,
}

impl Tree {
    fn count(&mut self, at: Position, count: usize) -> Result<(), Fault> {
        match self.dialect {
            Dialect::Core => self.size.add(count).map_err(|limit| Fault::past_limit(at, limit)),
            Dialect::Kubectl => Ok(()),
        }
    }

    fn open(&mut self, at: Position, kind: Kind, size: usize, anchor: usize) -> Result<(), Fault> {
        self.count(at, size)?;
        self.open.push((Node { at, kind, values: 1, size, bytes: 0, depth: 1 }, anchor));
        self.check_depth(at, 0)
    }

    fn close(&mut self) -> Result<(), Fault> {
        let Some((node, anchor)) = self.open.pop() else { return Ok(()) };
        self.check_keys(&node)?;
        self.add(node, anchor)
    }

    fn check_keys(&mut self, map: &Node) -> Result<(), Fault> {
        let mut seen = HashSet::new();
        for (key, _) in map.pairs() {
            match (&key.kind, self.dialect) {
                (Kind::Scalar(Value::Null) | Kind::List(_) | Kind::Map(_), Dialect::Kubectl) => {
                    return Err(Fault::new(
                        key.at,
                        "a key cannot be null, a list or a map: put it in quotes",
                    ));
                }
                (Kind::Scalar(name), dialect) if !seen.insert(name) => {
                    let fault = Fault::new(key.at, format!("the key {name} is given twice: remove one"));
                    match dialect {
                        Dialect::Core => return Err(fault),
                        Dialect::Kubectl => self.repeated.push(fault),
                    }
                }
                _ => {}
            }
        }
        Ok(())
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
        let node = node.clone();
        self.count(at, node.size)?;
        self.attach(at, node)
    }

    fn attach(&mut self, at: Position, node: Rc<Node>) -> Result<(), Fault> {
        self.check_depth(at, node.depth)?;
        match self.open.last_mut() {
            Some((
                Node { kind: Kind::List(children) | Kind::Map(children), values, size, bytes, depth, .. },
                _,
            )) => {
                *values += node.values;
                *size += node.size;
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
    pub fn value(&self, dialect: Dialect) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::Merge => "<<".into(),
            Kind::List(items) => items.iter().map(|item| item.value(dialect)).collect(),
            Kind::Map(_) => {
                let mut map = Map::new();
                for (key, value) in self.entries(dialect) {
                    map.entry(key.name()).or_insert_with(|| value.value(dialect));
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
            _ => self
                .entries(Dialect::Core)
                .into_iter()
                .find(|(key, _)| key.name() == *segment)
                .map(|(_, value)| value),
        };
        child.map_or(self.at, |child| child.locate(rest))
    }

    fn pairs(&self) -> impl Iterator<Item = (&Node, &Node)> {
        let children: &[_] = if let Kind::Map(children) = &self.kind { children } else { &[] };
        children.chunks_exact(2).map(|pair| (&*pair[0], &*pair[1]))
    }

    /// A map's entries with the merged ones, so that the first with a key is the one that counts. In YAML the
    /// map's own entries win, and for kubectl whatever is written last.
    fn entries(&self, dialect: Dialect) -> Vec<(&Node, &Node)> {
        let mut pairs: Vec<_> = self.pairs().collect();
        match dialect {
            Dialect::Core => pairs.sort_by_key(|(key, _)| matches!(key.kind, Kind::Merge)),
            Dialect::Kubectl => pairs.reverse(),
        }
        let mut entries = Vec::with_capacity(pairs.len());
        for (key, value) in pairs {
            match (&key.kind, &value.kind) {
                (Kind::Merge, Kind::List(maps)) => {
                    entries.extend(maps.iter().flat_map(|map| map.entries(dialect)))
                }
                (Kind::Merge, _) => entries.extend(value.entries(dialect)),
                _ => entries.push((key, value)),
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
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>, dialect: Dialect) -> Result<Kind, String> {
    let core_tag = tag.and_then(Tag::core_suffix);
    let is_typed = matches!(core_tag, Some("int" | "float" | "bool" | "null"));
    let is_text = !is_typed && (core_tag == Some("str") || style != ScalarStyle::Plain);
    Ok(Kind::Scalar(match dialect {
        Dialect::Kubectl if tag.is_some_and(is_binary) => scalar::binary(text)?,
        _ if is_text => text.into(),
        _ if text == "<<" => return Ok(Kind::Merge),
        // An application's own tag, such as `!include`, is passed over.
        Dialect::Core => scalar::core(text),
        Dialect::Kubectl if tag.is_some() && !is_typed => text.into(),
        Dialect::Kubectl => match scalar::kubectl(text)? {
            Value::String(_) if is_typed => return Err(format!("{text:?} is not what its tag says")),
            value => value,
        },
    }))
}

fn is_binary(tag: &Tag) -> bool {
    tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() == Some("binary")
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}
