//! The table's fields as a reader wants them, and the Arrow types that PyIceberg gives them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::DataType;

use crate::columns::arrow::arrow_type_of;
use crate::spec::types::Primitive;

/// The ids of the columns that the spec defines for every table.
pub mod reserved {
    pub const FILE: i32 = i32::MAX - 1;
    pub const POSITION: i32 = i32::MAX - 2;
    pub const DELETED_FILE: i32 = i32::MAX - 101;
    pub const DELETED_POSITION: i32 = i32::MAX - 102;
    pub const ROW_ID: i32 = i32::MAX - 107;
    pub const LAST_UPDATED: i32 = i32::MAX - 108;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Primitive(Primitive),
    Struct,
    /// Its one child is the element.
    List,
    /// Its children are the key and the value.
    Map,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub is_required: bool,
    pub doc: Option<String>,
    pub kind: Kind,
    pub children: Vec<Field>,
    /// Encoded as a bound is.
    pub initial_default: Option<Vec<u8>>,
    /// Whether text or bytes are wanted as a dictionary.
    pub as_dictionary: bool,
}

/// Fields that are decoded together. Projections are remembered by this pointer.
pub type Columns = Arc<[Field]>;

/// An item of the table's name mapping, which gives ids to the columns of files without them.
#[derive(Clone, Debug)]
pub struct MappedField {
    pub id: Option<i32>,
    pub names: Vec<String>,
    pub children: Vec<MappedField>,
}

impl MappedField {
    pub fn by_names(fields: &[Field]) -> Vec<Self> {
        let mapped = |it: &Field| Self {
            id: Some(it.id),
            names: vec![it.name.clone()],
            children: Self::by_names(&it.children),
        };
        fields.iter().map(mapped).collect()
    }
}

impl Field {
    pub fn required(id: i32, name: &str, kind: Primitive) -> Self {
        Self {
            id,
            name: name.into(),
            is_required: true,
            doc: None,
            kind: Kind::Primitive(kind),
            children: Vec::new(),
            initial_default: None,
            as_dictionary: false,
        }
    }

    /// The innermost field, where each struct has only the child that leads there.
    pub fn end_of_branch(&self) -> &Self {
        match (self.kind, &self.children[..]) {
            (Kind::Struct, [only]) => only.end_of_branch(),
            _ => self,
        }
    }

    /// The type that a column has unless its file says otherwise.
    pub fn arrow_type(&self) -> DataType {
        let child = |it: &Self| Arc::new(it.arrow_field(it.arrow_type(), false));
        let children = self.children.iter().map(child);
        match (self.kind, &self.children[..]) {
            (Kind::Primitive(kind), _) => arrow_type_of(kind),
            (Kind::List, [element]) => DataType::LargeList(child(element)),
            (Kind::Map, _) => DataType::Map(entries_field(children.collect()), false),
            _ => DataType::Struct(children.collect()),
        }
    }

    /// A required field is nullable all the same if its file has nulls there, or lacks it.
    pub fn arrow_field(&self, data_type: DataType, has_nulls: bool) -> arrow_schema::Field {
        let mut metadata = HashMap::new();
        metadata.extend(self.doc.clone().map(|doc| ("doc".to_owned(), doc)));
        if self.kind == Kind::Primitive(Primitive::Uuid) {
            metadata.insert("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned());
        }
        arrow_schema::Field::new(&self.name, data_type, has_nulls || !self.is_required)
            .with_metadata(metadata)
    }
}

pub fn entries_field(key_and_value: arrow_schema::Fields) -> arrow_schema::FieldRef {
    Arc::new(arrow_schema::Field::new("entries", DataType::Struct(key_and_value), false))
}
