//! `polysect workers`.

use anyhow::Result;
use polysect_proto::{DrainRequest, Empty, PoolInfo, Worker, WorkerList};

use crate::error::usage;
use crate::options::Place;
use crate::session::{Reach, Session};
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each agent and rig (the default)
    List,
    /// Show the pools that launch agents
    Pools,
    /// Let a worker finish its steps, and give it no more
    Drain { name: String },
    /// Give a drained worker steps again
    Restore { name: String },
}

pub fn fleet(place: &Place) -> Result<Session> {
    Some(Session::open(place, false)?)
        .filter(|session| session.reach == Reach::Fleet)
        .ok_or_else(|| usage("this is about a fleet; give --coordinator and --token-file"))
}

fn show_pools(pools: &[PoolInfo], json: bool) {
    if json {
        let object = |PoolInfo {
                          name,
                          labels,
                          max,
                          running,
                          starting,
                          fault,
                      }: &PoolInfo| serde_json::json!({"name": name, "labels": labels, "max": max, "running": running, "starting": starting, "fault": fault});
        return out!("{:#}", pools.iter().map(object).collect::<serde_json::Value>());
    }
    let row = |pool: &PoolInfo| {
        let [running, starting, max] = [pool.running, pool.starting, pool.max].map(|number| number.to_string());
        vec![
            pool.name.clone(),
            running,
            starting,
            max,
            pool.labels.join(","),
            pool.fault.clone(),
        ]
    };
    let heading = ["POOL", "RUNNING", "STARTING", "MAX", "LABELS", "FAULT"]
        .map(str::to_owned)
        .to_vec();
    show::table(&[heading].into_iter().chain(pools.iter().map(row)).collect::<Vec<_>>());
}

pub async fn run(args: Args) -> Result<()> {
    let session = fleet(&args.place)?;
    let listed = session.call(async |fleet| match &args.action {
        None | Some(Action::List | Action::Pools) => fleet.admin().list_workers(Empty {}).await,
        Some(Action::Drain { name }) => {
            fleet
                .admin()
                .set_drained(DrainRequest {
                    name: name.clone(),
                    drained: true,
                })
                .await
        }
        Some(Action::Restore { name }) => {
            fleet
                .admin()
                .set_drained(DrainRequest {
                    name: name.clone(),
                    drained: false,
                })
                .await
        }
    });
    let WorkerList { workers, pools } = listed.await?;
    if matches!(args.action, Some(Action::Pools)) {
        show_pools(&pools, session.place.json);
        return Ok(());
    }
    if session.place.json {
        let object = |Worker {
                          name,
                          agent,
                          labels,
                          slots,
                          state,
                          fault,
                          steps,
                          version,
                      }: Worker| serde_json::json!({"name": name, "agent": agent, "labels": labels, "slots": slots, "state": state, "fault": fault, "steps": steps, "version": version});
        out!("{:#}", workers.into_iter().map(object).collect::<serde_json::Value>());
    } else if workers.is_empty() {
        say!(
            "No agent has joined; {} starts one.",
            if pools.is_empty() {
                "`polysect agent`"
            } else {
                "waiting work"
            }
        );
    } else {
        let row = |worker: Worker| {
            let kind = if worker.agent.is_empty() {
                "agent".to_owned()
            } else {
                format!("rig of {}", worker.agent)
            };
            let doing = if worker.steps.is_empty() {
                worker.fault
            } else {
                worker.steps.join(", ")
            };
            vec![
                worker.name,
                kind,
                worker.state,
                format!("{}/{}", worker.steps.len(), worker.slots),
                worker.labels.join(","),
                doing,
            ]
        };
        show::table(
            &[
                vec![
                    ["NAME", "KIND", "STATE", "BUSY", "LABELS", "STEPS OR FAULT"]
                        .map(str::to_owned)
                        .to_vec(),
                ],
                workers.into_iter().map(row).collect(),
            ]
            .concat(),
        );
    }
    if !session.place.json && !pools.is_empty() {
        out!();
        show_pools(&pools, false);
    }
    Ok(())
}
