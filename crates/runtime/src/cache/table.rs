//! A cache of one kind of object, by namespace and key.
//!
//! A watch feeds it. This process's own writes go in too, as soon as the API server has answered, so
//! that a decision never rests on a view older than the previous decision's writes.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub struct Table<V> {
    namespaces: HashMap<String, BTreeMap<Box<str>, Row<V>>>,
    /// Counts lists. A row that the latest list has not touched is gone.
    listing: u32,
    /// The version that the watch has reached.
    reached: u64,
}

pub struct Row<V> {
    pub value: V,
    pub version: u64,
    listing: u32,
    /// Written by this process, and not yet seen by the watch.
    ahead: bool,
}

/// How news of an object arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Watch,
    Write,
}

/// A row's value before a change, if the change was news at all.
pub type Replaced<V> = Option<Option<V>>;

/// An object's `resourceVersion`. Those of one resource are ordered as numbers.
pub fn version(meta: &ObjectMeta) -> u64 {
    meta.resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { namespaces: HashMap::new(), listing: 0, reached: 0 }
    }
}

impl<V> Table<V> {
    pub fn row(&self, namespace: &str, key: &str) -> Option<&Row<V>> {
        self.namespaces.get(namespace)?.get(key)
    }

    pub fn get(&self, namespace: &str, key: &str) -> Option<&V> {
        self.row(namespace, key).map(|row| &row.value)
    }

    /// The rows whose keys start with `prefix`.
    pub fn rows<'a>(
        &'a self,
        namespace: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Row<V>)> + use<'a, V> {
        let from = (std::ops::Bound::Included(prefix), std::ops::Bound::Unbounded);
        let rows =
            self.namespaces.get(namespace).into_iter().flat_map(move |rows| rows.range::<str, _>(from));
        rows.map(|(key, row)| (&**key, row))
            .take_while(move |(key, _)| prefix.is_empty() || key.starts_with(prefix))
    }

    /// Every row, with its namespace and key.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str, &V)> {
        (self.namespaces.iter()).flat_map(|(namespace, rows)| {
            rows.iter().map(|(key, row)| (namespace.as_str(), &**key, &row.value))
        })
    }

    /// Stores a version of an object or, with `None`, its deletion.
    pub fn put(
        &mut self,
        namespace: &str,
        key: &str,
        version: u64,
        value: Option<V>,
        via: Via,
    ) -> Replaced<V> {
        let known = self.namespaces.get_mut(namespace).and_then(|rows| rows.get_mut(key));
        if via == Via::Watch {
            self.reached = self.reached.max(version);
        } else if version <= self.reached && value.is_some() {
            return None;
        }
        if let Some(row) = known.filter(|row| (row.ahead || via == Via::Write) && version <= row.version) {
            // A deletion that this process made has no version of its own.
            if value.is_some() || version < row.version && via == Via::Watch {
                row.ahead &= version < row.version || via == Via::Write;
                row.listing = self.listing;
                return None;
            }
        }
        let Some(value) = value else {
            let rows = self.namespaces.get_mut(namespace)?;
            let removed = rows.remove(key)?;
            if rows.is_empty() {
                self.namespaces.remove(namespace);
            }
            return Some(Some(removed.value));
        };
        let row = Row { value, version, listing: self.listing, ahead: via == Via::Write };
        Some(
            self.namespaces.entry(namespace.into()).or_default().insert(key.into(), row).map(|row| row.value),
        )
    }

    pub fn begin_list(&mut self) {
        self.listing = self.listing.wrapping_add(1);
        self.reached = 0;
    }

    /// Removes and returns what the list did not name, with the namespaces and keys.
    pub fn end_list(&mut self) -> Vec<(String, Box<str>, V)> {
        let mut gone = Vec::new();
        self.namespaces.retain(|namespace, rows| {
            let unlisted = rows.extract_if(.., |_, row| row.listing != self.listing);
            gone.extend(unlisted.map(|(key, row)| (namespace.clone(), key, row.value)));
            !rows.is_empty()
        });
        gone
    }
}

#[cfg(test)]
mod tests {
    use super::Via::{Watch, Write};
    use super::*;

    #[test]
    fn the_newest_version_wins_whichever_way_it_arrives() {
        type Step = (Via, u64, Option<char>);
        let cases: [(&[Step], Option<char>); 6] = [
            (&[(Watch, 1, Some('a')), (Write, 3, Some('c')), (Watch, 2, Some('b'))], Some('c')),
            (&[(Write, 3, Some('c')), (Watch, 3, Some('c')), (Watch, 4, Some('d'))], Some('d')),
            (&[(Watch, 1, Some('a')), (Watch, 3, None), (Write, 2, Some('b'))], None),
            (&[(Write, 5, Some('e')), (Watch, 4, None)], Some('e')),
            (&[(Watch, 5, Some('e')), (Write, 0, None)], None),
            // After etcd is restored from a backup, versions go back.
            (&[(Watch, 9, Some('z')), (Watch, 2, Some('b'))], Some('b')),
        ];
        for (steps, expected) in cases {
            let mut table = Table::default();
            for (via, version, value) in steps {
                table.put("ns", "key", *version, *value, *via);
            }
            assert_eq!(table.get("ns", "key").copied(), expected, "{steps:?}");
        }
    }

    #[test]
    fn a_new_list_removes_what_it_does_not_name() {
        let mut table = Table::default();
        table.put("ns", "kept", 1, Some(1), Watch);
        table.put("other", "gone", 2, Some(2), Watch);
        table.begin_list();
        table.put("ns", "kept", 1, Some(1), Watch);
        table.put("ns", "written", 3, Some(3), Write);
        assert_eq!(table.end_list(), [("other".into(), "gone".into(), 2)]);
        assert_eq!(table.all().map(|(_, key, _)| key).collect::<Vec<_>>(), ["kept", "written"]);
    }
}
