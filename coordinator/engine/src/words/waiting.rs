//! Why no worker can serve a bisect, in words.

use std::fmt;

use super::halts::list_faults;
use crate::schedule::waiting::Waiting;

impl fmt::Display for Waiting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (work, labels) = match self {
            Self::ForTester(labels) => ("run the test", labels),
            Self::ForRig(labels) => ("test on a rig", labels),
            Self::ForBuilder(labels) => ("build", labels),
            Self::Failing(faults) => return out.write_str(&list_faults(faults)),
            Self::ForUpgrade { agent, lacks } => {
                return write!(
                    out,
                    "{agent} lacks the capability `{}`; upgrade polysect there",
                    lacks.word()
                );
            }
        };
        if labels.is_empty() {
            write!(out, "no agent is there to {work}")
        } else {
            write!(
                out,
                "no agent with the label {} is there to {work}",
                labels.join(" and ")
            )
        }
    }
}
