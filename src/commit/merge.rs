//! Joins small manifests as an append goes by, in the bins that Java and PyIceberg make.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Commit;
use crate::Result;
use crate::io::Source;
use crate::read::list::ManifestFile;
use crate::read::request::Statuses;
use crate::read::waves::{Job, Reader};
use crate::spec::fields::{FieldSet, ManifestContent};
use crate::write::manifest::NewManifest;

struct Member {
    manifest: ManifestFile,
    /// The manifest itself, if it is not saved yet.
    unsaved: Option<NewManifest>,
}

impl Commit {
    /// The newest bin is left alone until it has `min_count` manifests.
    pub fn merge(&mut self, min_count: usize) -> Result<()> {
        let mut members = Vec::new();
        for added in std::mem::take(&mut self.added) {
            members.push(Member {
                manifest: added.list_row("the added files")?,
                unsaved: Some(added),
            });
        }
        let listed = std::mem::take(&mut self.manifests.files);
        members.extend(listed.into_iter().map(|manifest| Member { manifest, unsaved: None }));
        let newest = members.first().map(|it| (it.manifest.content(), it.manifest.spec_id()));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for member in members {
            groups
                .entry((member.manifest.content(), member.manifest.spec_id()))
                .or_default()
                .push(member);
        }
        for (key @ (content, _), group) in groups {
            for (number, bin) in
                bins(group, self.output.settings.target_bytes).into_iter().enumerate()
            {
                let gets_more = Some(key) == newest || content == ManifestContent::Deletes;
                if bin.len() == 1 || number == 0 && gets_more && bin.len() < min_count {
                    self.keep(bin);
                } else {
                    self.join(bin, content)?;
                }
            }
        }
        Ok(())
    }

    fn keep(&mut self, bin: Vec<Member>) {
        for Member { manifest, unsaved } in bin {
            match unsaved {
                Some(added) => self.added.push(added),
                None => self.manifests.files.push(manifest),
            }
        }
    }

    fn join(&mut self, bin: Vec<Member>, content: ManifestContent) -> Result<()> {
        let mut in_memory = Vec::new();
        let mut stored = Vec::new();
        for Member { manifest, unsaved } in bin {
            match unsaved {
                Some(added) => in_memory.push(Ok(Job {
                    cache_slot: None,
                    file: manifest.file(),
                    source: Source::Bytes(added.bytes.into()),
                    inheritance: Some(manifest.inheritance),
                    request: Arc::new(self.request(
                        manifest.spec_id(),
                        FieldSet::ALL,
                        Statuses::All,
                    )?),
                })),
                None => stored.push(manifest),
            }
        }
        let jobs = in_memory.into_iter().chain(self.whole(&stored, Statuses::All)?);
        let joined = self.carry_over(Reader::new(jobs), content)?;
        self.manifests.files.extend(joined);
        Ok(())
    }
}

/// Bins are filled from the oldest manifest on, so that only the newest has room to spare.
fn bins(members: Vec<Member>, target_bytes: u64) -> Vec<Vec<Member>> {
    let mut bins = Vec::<Vec<_>>::new();
    let mut bytes = 0_u64;
    for member in members.into_iter().rev() {
        let length = member.manifest.length();
        bytes = bytes.saturating_add(length);
        match bins.last_mut() {
            Some(bin) if bytes <= target_bytes => bin.push(member),
            _ => {
                bins.push(vec![member]);
                bytes = length;
            }
        }
    }
    for bin in &mut bins {
        bin.reverse();
    }
    bins.reverse();
    bins
}
