//! A writer's schema, and skipping values by it.
//!
//! Parsing is lenient about all that does not change the bytes: real writers produce illegal
//! names, invalid defaults and types that are defined twice.

use std::collections::HashMap;
use std::ops::Index;

use serde_json::{Map, Value};

use super::cursor::Cursor;
use crate::{Error, Result, limits};

pub type Attributes = Map<String, Value>;

/// Types refer to each other by id, so a named type is stored once and may be recursive.
#[derive(Clone, Copy, Debug)]
pub struct TypeId(usize);

#[derive(Debug)]
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum,
    Array(TypeId),
    Map(TypeId),
    Union(Vec<TypeId>),
    Record(Vec<Field>),
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub type_id: TypeId,
    pub attributes: Attributes,
}

#[derive(Debug)]
struct Node {
    kind: Type,
    attributes: Attributes,
    /// Whether values take no bytes. Skipping those one by one would be unbounded work.
    is_empty: bool,
    /// A record's fields that do take bytes.
    occupied: Vec<TypeId>,
}

#[derive(Debug)]
pub struct Schema {
    nodes: Vec<Node>,
    pub root: TypeId,
}

impl Index<TypeId> for Schema {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.nodes[id.0].kind
    }
}

impl Schema {
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text.len() > limits::SCHEMA_BYTES {
            return Err(Error::limit("the schema's size in bytes", limits::SCHEMA_BYTES));
        }
        let json = serde_json::from_slice(text).map_err(|error| match error.to_string() {
            message if message.starts_with("recursion limit") => too_deep(),
            message => invalid(message),
        })?;
        let mut parser = Parser::default();
        let root = parser.parse(json, "", 0)?;
        Ok(Self { nodes: parser.nodes, root })
    }

    /// A type's attributes beyond its structure, such as `logicalType`.
    pub fn attributes(&self, id: TypeId) -> &Attributes {
        &self.nodes[id.0].attributes
    }

    pub fn is_empty(&self, id: TypeId) -> bool {
        self.nodes[id.0].is_empty
    }

    pub fn skip(&self, id: TypeId, cursor: &mut Cursor) -> Result<()> {
        self.skip_within(id, cursor, 0)
    }

    fn skip_within(&self, id: TypeId, cursor: &mut Cursor, depth: usize) -> Result<()> {
        if depth > limits::DEPTH {
            return Err(too_deep());
        }
        let inner = |id, cursor: &mut Cursor| self.skip_within(id, cursor, depth + 1);
        match &self[id] {
            Type::Null => Ok(()),
            Type::Boolean => cursor.take(1).map(drop),
            Type::Int | Type::Long | Type::Enum => cursor.long().map(drop),
            Type::Float => cursor.take(4).map(drop),
            Type::Double => cursor.take(8).map(drop),
            Type::Bytes | Type::String => cursor.bytes().map(drop),
            Type::Fixed(size) => cursor.take(*size).map(drop),
            Type::Array(item) if self.is_empty(*item) => cursor.runs(|_, _| Ok(())),
            Type::Array(item) => {
                cursor.runs(|cursor, count| (0..count).try_for_each(|_| inner(*item, cursor)))
            }
            Type::Map(value) => cursor.runs(|cursor, count| {
                (0..count).try_for_each(|_| cursor.bytes().and_then(|_| inner(*value, cursor)))
            }),
            Type::Union(branches) => {
                let index = cursor.size()?;
                let branch = branches.get(index).ok_or_else(|| no_such_branch(index))?;
                self.skip_within(*branch, cursor, depth)
            }
            Type::Record(_) => {
                self.nodes[id.0].occupied.iter().try_for_each(|id| inner(*id, cursor))
            }
        }
    }
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    /// By namespace and name. A second definition replaces the first from there on.
    names: HashMap<(String, String), TypeId>,
}

impl Parser {
    fn parse(&mut self, json: Value, namespace: &str, depth: usize) -> Result<TypeId> {
        if depth > limits::DEPTH {
            return Err(too_deep());
        }
        match json {
            Value::String(name) => self.by_name(&name, Attributes::new(), namespace),
            Value::Array(branches) => {
                let mut ids = Vec::new();
                for branch in branches {
                    let id = self.parse(branch, namespace, depth)?;
                    if matches!(self.nodes[id.0].kind, Type::Union(_)) {
                        return Err(invalid("a union holds a union"));
                    }
                    ids.push(id);
                }
                Ok(self.add(Type::Union(ids), Attributes::new()))
            }
            Value::Object(mut object) => match take(&mut object, "type")? {
                Value::String(name) => self.complex(&name, object, namespace, depth),
                wrapped => self.parse(wrapped, namespace, depth),
            },
            other => Err(invalid(format_args!("{other} is not a type"))),
        }
    }

    fn complex(
        &mut self,
        kind: &str,
        mut object: Attributes,
        namespace: &str,
        depth: usize,
    ) -> Result<TypeId> {
        let kind = match kind {
            "array" => {
                Type::Array(self.parse(take(&mut object, "items")?, namespace, depth + 1)?)
            }
            "map" => Type::Map(self.parse(take(&mut object, "values")?, namespace, depth + 1)?),
            "enum" => Type::Enum,
            "fixed" => {
                let size = object.get("size").and_then(integer).and_then(|n| n.try_into().ok());
                Type::Fixed(size.ok_or_else(|| invalid("a fixed type has no valid size"))?)
            }
            "record" | "error" => return self.record(object, namespace, depth),
            name => return self.by_name(name, object, namespace),
        };
        if matches!(kind, Type::Enum | Type::Fixed(_)) {
            self.define_next(&object, namespace)?;
        }
        Ok(self.add(kind, object))
    }

    fn record(&mut self, mut object: Attributes, namespace: &str, depth: usize) -> Result<TypeId> {
        let Value::Array(declared) = take(&mut object, "fields")? else {
            return Err(invalid("a record's fields are not a list"));
        };
        let namespace = self.define_next(&object, namespace)?;
        let id = self.add(Type::Record(Vec::new()), Attributes::new());
        let mut fields = Vec::new();
        for field in declared {
            let Value::Object(mut attributes) = field else {
                return Err(invalid("a field is not an object"));
            };
            let Value::String(name) = take(&mut attributes, "name")? else {
                return Err(invalid("a field's name is not a string"));
            };
            let type_id = self.parse(take(&mut attributes, "type")?, namespace, depth + 1)?;
            fields.push(Field { name, type_id, attributes });
        }
        let ids = fields.iter().map(|field| field.type_id);
        let occupied: Vec<_> = ids.filter(|id| !self.nodes[id.0].is_empty).collect();
        let node = &mut self.nodes[id.0];
        node.kind = Type::Record(fields);
        node.is_empty = occupied.is_empty();
        node.occupied = occupied;
        Ok(id)
    }

    fn by_name(&mut self, name: &str, attributes: Attributes, namespace: &str) -> Result<TypeId> {
        let kind = match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Int,
            "long" => Type::Long,
            "float" => Type::Float,
            "double" => Type::Double,
            "bytes" => Type::Bytes,
            "string" => Type::String,
            _ => {
                let (namespace, short) = name.rsplit_once('.').unwrap_or((namespace, name));
                let find = |space: &str| self.names.get(&(space.into(), short.into()));
                let found = find(namespace).or_else(|| find("")).copied();
                return found
                    .ok_or_else(|| invalid(format_args!("the type {name} is not defined")));
            }
        };
        Ok(self.add(kind, attributes))
    }

    /// Names the type that is added next, and returns its namespace.
    fn define_next<'a>(&mut self, object: &'a Attributes, enclosing: &'a str) -> Result<&'a str> {
        let text = |key| object.get(key).and_then(Value::as_str);
        let name = text("name").unwrap_or_default();
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((text("namespace").unwrap_or(enclosing), name));
        if namespace.len() > limits::NAMESPACE_BYTES {
            return Err(Error::limit("a namespace's size in bytes", limits::NAMESPACE_BYTES));
        }
        self.names.insert((namespace.into(), name.into()), TypeId(self.nodes.len()));
        Ok(namespace)
    }

    fn add(&mut self, kind: Type, attributes: Attributes) -> TypeId {
        let is_empty = matches!(kind, Type::Null | Type::Fixed(0));
        self.nodes.push(Node { kind, attributes, is_empty, occupied: Vec::new() });
        TypeId(self.nodes.len() - 1)
    }
}

/// A whole number, which some writers put in quotes.
pub fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

#[cold]
pub fn no_such_branch(index: usize) -> Error {
    Error::corrupt(format_args!("the union has no branch {index}"))
}

fn take(object: &mut Attributes, key: &str) -> Result<Value> {
    object.remove(key).ok_or_else(|| invalid(format_args!("\"{key}\" is missing")))
}

fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the Avro schema is not valid: {reason}"))
}

fn too_deep() -> Error {
    Error::limit("the depth of nested types", limits::DEPTH)
}
