//! How each destination stands: one record that workers, the sweeper and operators share.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Fault, Ledger, Time, ports::Key};

/// Every destination that has ever had work, so that the sweeper finds a removed one's lane.
pub type Board = BTreeMap<String, Standing>;

/// How one destination stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Since when an operator has had it paused.
    pub paused: Option<Time>,
    /// What workers have seen of it lately.
    pub health: Health,
}

/// What workers have seen of a destination lately. One success makes it well again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It takes deliveries.
    #[default]
    Well,
    /// Attempts keep failing, or it has no key. The sweeper sends it only probes.
    Failing,
    /// Attempts keep timing out. New events wait too, so that it ties up no workers.
    Stalled,
}

impl Ledger {
    /// Reads the board.
    pub async fn board(&self) -> Result<Board, Fault> {
        Ok(self.read(self.board_key()).await?.value.unwrap_or_default())
    }

    /// Changes one destination's standing, adding it if it is new, and returns the whole board.
    pub async fn change_standing(
        &self,
        destination: &str,
        change: impl Fn(&mut Standing),
    ) -> Result<Board, Fault> {
        let change = |board: &mut Board| change(board.entry(destination.to_owned()).or_default());
        let ((), board) = self.change(self.board_key(), change).await?;
        Ok(board.value.unwrap_or_default())
    }

    /// The destinations whose lanes may hold work: the configured ones, and any removed since.
    pub fn known_destinations(&self, board: &Board) -> BTreeSet<String> {
        self.config.destinations.keys().chain(board.keys()).cloned().collect()
    }

    fn board_key(&self) -> Key {
        self.keyed("board", &[])
    }
}
