//! What metadata proves of a delete's filter: which files go whole, and where rows must decide.

use super::Paths;
use super::planner::Scan;
use crate::Result;
use crate::expr::column_test::Verdict;
use crate::expr::evidence::Entry;
use crate::read::request::Request;
use crate::spec::fields::entry;

#[derive(Default)]
pub struct Matches {
    /// The data files of which every row matches, and the manifests that list them.
    pub whole: Paths,
    pub holders: Paths,
    /// The manifests that list a file of which some rows may match.
    pub undecided: Paths,
}

impl Scan {
    pub fn matches(&self) -> Result<Matches> {
        let columns = self.selection.evidence_columns().with([entry::FILE_PATH]);
        let request =
            |spec_id| self.selection.request(spec_id, columns).map(Request::with_probed_statistics);
        let chosen = self.manifests.files.iter().filter(|manifest| !manifest.holds_deletes());
        let mut matches = Matches::default();
        let mut tests = Vec::new();
        for wave in self.manifests.entries(chosen, request)?.kept(0) {
            for batch in wave? {
                let predicate = self.selection.predicate(batch.file.spec_id())?;
                let (mut has_whole, mut has_undecided) = (false, false);
                for row in (0..batch.rows.count).filter(|row| batch.is_data(*row)) {
                    if predicate.residual(&Entry::of(&batch, row), &mut tests) == Verdict::AllMatch
                    {
                        matches.whole.insert(batch.path(row).into());
                        has_whole = true;
                    } else {
                        has_undecided = true;
                    }
                }
                let location = || batch.file.location.as_bytes().into();
                if has_whole {
                    matches.holders.insert(location());
                }
                if has_undecided {
                    matches.undecided.insert(location());
                }
            }
        }
        Ok(matches)
    }
}
