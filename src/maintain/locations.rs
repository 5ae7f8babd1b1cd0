//! The spellings of one location.

use std::borrow::Cow;
use std::fs;

use foldhash::HashMap;

/// One spelling for all those of the same file. A space or a percent sign is always itself, as it
/// is to PyIceberg and to Java.
pub fn canonical(location: &str) -> Cow<'_, str> {
    let is_scheme = |it: &str| {
        it.len() > 1 && it.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b))
    };
    let (scheme, rest) =
        location.split_once(':').filter(|(it, _)| is_scheme(it)).unwrap_or(("", location));
    let is_any = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(scheme));
    let (scheme, path) = match rest.strip_prefix("//").unwrap_or(rest) {
        _ if is_any(&["", "file"]) => {
            ("", rest.strip_prefix("//").filter(|it| it.starts_with('/')).unwrap_or(rest))
        }
        path if is_any(&["s3a", "s3n"]) => ("s3", path),
        path => (scheme, path),
    };
    let is_plain = !path.contains("//") && !path.contains("/.") && !path.ends_with('/');
    if is_plain && scheme.is_empty() {
        return path.into();
    }
    if is_plain
        && location.strip_prefix(scheme).and_then(|it| it.strip_prefix("://")) == Some(path)
        && !scheme.contains(char::is_uppercase)
    {
        return location.into();
    }
    let mut names = path.split('/');
    let mut kept = Vec::from_iter(names.next());
    for name in names {
        match name {
            "" | "." => {}
            ".." if kept.len() > 1 => drop(kept.pop()),
            name => kept.push(name),
        }
    }
    let separator = if scheme.is_empty() { "" } else { "://" };
    format!("{}{separator}{}", scheme.to_lowercase(), kept.join("/")).into()
}

/// Follows the symbolic links in local paths.
#[derive(Default)]
pub struct Links {
    real_folders: HashMap<Box<str>, Option<String>>,
}

impl Links {
    /// The [`canonical`] spelling of the file that a location leads to.
    pub fn resolve<'a>(&mut self, location: &'a str) -> Cow<'a, str> {
        let path = canonical(location);
        let Some((folder, name)) = path.rsplit_once('/').filter(|_| path.starts_with('/')) else {
            return path;
        };
        if !self.real_folders.contains_key(folder) {
            self.real_folders.insert(folder.into(), real_path(folder));
        }
        let real = match &self.real_folders[folder] {
            None => None,
            Some(_) if fs::read_link(&*path).is_ok() => real_path(&path),
            Some(real) => (real != folder).then(|| format!("{real}/{name}")),
        };
        real.map_or(path, Cow::Owned)
    }
}

fn real_path(path: &str) -> Option<String> {
    fs::canonicalize(path).ok()?.into_os_string().into_string().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings() {
        for (location, expected) in [
            ("s3://lake/a b/x=%2F", "s3://lake/a b/x=%2F"),
            ("s3a://lake//a/", "s3://lake/a"),
            ("S3N://lake/a", "s3://lake/a"),
            ("GS://lake/a", "gs://lake/a"),
            ("file:///a/b", "/a/b"),
            ("file:/a//b", "/a/b"),
            ("//a/./c/../b", "/a/b"),
            ("/a/t=10:30/.b", "/a/t=10:30/.b"),
            ("hdfs://node:9000/a", "hdfs://node:9000/a"),
            ("hdfs:///a", "hdfs:///a"),
            ("hdfs:/a", "hdfs:///a"),
        ] {
            assert_eq!(super::canonical(location), expected);
        }
    }
}
