//! Where the table's fields are in a file: by its ids, by the name mapping, or by position.

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Fields};

use super::schema::{Field, Kind, MappedField};

/// As Parquet's and ORC's decoders call the id of a column.
pub const ID_KEYS: [&str; 2] = ["PARQUET:field_id", "iceberg.id"];

/// A column of a file, or a part of one.
#[derive(Clone, Debug)]
pub struct Stored {
    pub id: Option<i32>,
    /// The file has no id for it. Then an identity partition value comes before its own.
    pub is_guessed: bool,
    pub name: String,
    pub data_type: DataType,
    /// Whether it is a dictionary whose values are ordered.
    is_ordered: bool,
    /// A map's are its key and its value.
    pub children: Vec<Stored>,
    /// Its primitive columns, among all of the file's.
    pub leaves: Range<usize>,
}

impl Stored {
    /// The struct of all columns.
    pub fn root(fields: &Fields) -> Self {
        let root = arrow_schema::Field::new("", DataType::Struct(fields.clone()), false);
        Self::of(&root, &mut 0)
    }

    fn of(field: &arrow_schema::Field, leaves: &mut usize) -> Self {
        let first = *leaves;
        let data_type = field.data_type().clone();
        let children = children_of(&data_type).iter().map(|it| Self::of(it, leaves)).collect();
        *leaves += usize::from(!data_type.is_nested());
        let id = ID_KEYS.iter().find_map(|key| field.metadata().get(key)?.parse().ok());
        Self {
            // PyArrow once wrote -1 for none.
            id: id.filter(|id| *id >= 0),
            is_guessed: false,
            name: field.name().clone(),
            data_type,
            is_ordered: field.dict_is_ordered() == Some(true),
            children,
            leaves: first..*leaves,
        }
    }

    /// Without ids and without a mapping, Java numbers the top-level columns from 1.
    pub fn guess_ids(&mut self, mapping: Option<&[MappedField]>) {
        if let Some(mapping) = mapping {
            self.map_children(mapping);
        } else if !self.has_ids() {
            for (column, id) in self.children.iter_mut().zip(1..) {
                column.id = Some(id);
                column.is_guessed = true;
            }
        }
    }

    /// Rows that are given to the writer go by their names, unless each field has an id.
    pub fn given(batch: &RecordBatch, fields: &[Field]) -> Self {
        let mut root = Self::root(batch.schema_ref().fields());
        if !root.children.iter().all(Self::has_all_ids) {
            root.forget_ids();
            root.map_children(&MappedField::by_names(fields));
        }
        root
    }

    /// The name of a column that has no id, and so gives no field its values.
    pub fn first_unknown(&self) -> Option<&str> {
        self.children
            .iter()
            .find_map(|it| if it.id.is_none() { Some(&*it.name) } else { it.first_unknown() })
    }

    fn has_all_ids(&self) -> bool {
        self.id.is_some() && self.children.iter().all(Self::has_all_ids)
    }

    fn forget_ids(&mut self) {
        self.id = None;
        self.children.iter_mut().for_each(Self::forget_ids);
    }

    fn has_ids(&self) -> bool {
        self.id.is_some() || self.children.iter().any(Self::has_ids)
    }

    fn map_children(&mut self, mapping: &[MappedField]) {
        let fixed_names: &[&str] = match self.data_type {
            DataType::Struct(_) => &[],
            DataType::Map(..) => &["key", "value"],
            _ => &["element"],
        };
        let taken: Vec<_> = self.children.iter().filter_map(|it| it.id).collect();
        for (at, child) in self.children.iter_mut().enumerate() {
            let name = fixed_names.get(at).copied().unwrap_or(&child.name);
            let found = mapping.iter().find(|it| match child.id {
                Some(id) => it.id == Some(id),
                None => it.names.iter().any(|it| it == name),
            });
            let Some(MappedField { id, children, .. }) = found else { continue };
            if id.is_some_and(|id| !taken.contains(&id)) {
                child.id = *id;
                child.is_guessed = true;
            }
            child.map_children(children);
        }
    }

    pub fn child(&self, id: i32) -> Option<&Self> {
        self.children.iter().find(|it| it.id == Some(id))
    }

    pub fn is_ordered_as(&self, field: &Field) -> bool {
        self.is_ordered && self.id == Some(field.id) && !field.as_dictionary
    }

    /// What holds a map's key and value. Avro stores most maps as lists of pairs.
    pub fn entries(&self) -> &Self {
        match &self.children[..] {
            [pair] => pair,
            _ => self,
        }
    }

    /// Marks the leaves that give these fields of a struct.
    pub fn mark_fields(&self, wanted: &[Field], leaves: &mut [bool]) {
        for field in wanted {
            if let Some(child) = self.child(field.id) {
                child.mark(field, leaves);
            }
        }
    }

    fn mark(&self, wanted: &Field, leaves: &mut [bool]) {
        let parts = if wanted.kind == Kind::Map { self.entries() } else { self };
        match wanted.kind {
            Kind::Struct => self.mark_fields(&wanted.children, leaves),
            _ => parts.children.iter().zip(&wanted.children).for_each(|(a, b)| a.mark(b, leaves)),
        }
        self.mark_enough(leaves);
    }

    /// One leaf tells where the values around it are null, but a map needs both of its sides.
    fn mark_enough(&self, leaves: &mut [bool]) {
        let is_marked = leaves[self.leaves.clone()].contains(&true);
        match (&self.data_type, self.children.first()) {
            (DataType::Map(..), _) => self.children.iter().for_each(|it| it.mark_enough(leaves)),
            _ if is_marked => {}
            (_, Some(first)) => first.mark_enough(leaves),
            (_, None) => leaves[self.leaves.clone()].fill(true),
        }
    }

    /// As a decoder gives it when it reads only the marked leaves.
    pub fn pruned(&self, leaves: &[bool]) -> Self {
        let read = self.children.iter().filter(|it| leaves[it.leaves.clone()].contains(&true));
        Self {
            children: read.map(|it| it.pruned(leaves)).collect(),
            name: self.name.clone(),
            data_type: self.data_type.clone(),
            leaves: self.leaves.clone(),
            ..*self
        }
    }

    /// The column at the end of a [branch](Field::end_of_branch) of this struct.
    pub fn end_of(&self, branch: &Field) -> Option<&Self> {
        let child = self.child(branch.id)?;
        match (branch.kind, &branch.children[..], &child.data_type) {
            (Kind::Struct, [only], DataType::Struct(_)) => child.end_of(only),
            _ => Some(child),
        }
    }
}

pub fn children_of(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::Map(entries, _) => children_of(entries.data_type()),
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _) => std::slice::from_ref(element),
        _ => &[],
    }
}
