//! What is deployed: a release of Pokea and a configuration. Both change while faults strike.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use fastrand::Rng;
use pokea_delivery::plan::Planner;
use pokea_inbox::Config;
use tokio::time::sleep;
use toml::{Table, Value};

use crate::world::World;

/// A process keeps the deployment that it started with, so for a while two run side by side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deployment {
    /// Today's code, with `pokea.toml` as it is.
    #[default]
    Current,
    /// The [previous release](crate::previous), which knows no `forward_headers`, `catch_up`,
    /// expressions, delays or limits, and so has no destination `digest`.
    Previous,
    /// Today's code, with the previous release's configuration.
    JustUpgraded,
    /// The destination `archive` and its route are gone, and `app` gets fewer retries.
    WithoutArchive,
    /// The source `crm` and its routes are gone.
    WithoutCrm,
}

impl Deployment {
    const ALL: [Self; 5] =
        [Self::Current, Self::Previous, Self::JustUpgraded, Self::WithoutArchive, Self::WithoutCrm];

    pub fn config(self) -> &'static Arc<Config> {
        static CONFIGS: LazyLock<[Arc<Config>; 5]> = LazyLock::new(|| {
            Deployment::ALL.map(|deployment| {
                let mut file = include_str!("pokea.toml").parse().expect("it is TOML");
                deployment.edit(&mut file);
                Arc::new(Config::parse(&file.to_string()).expect("the configuration is valid"))
            })
        });
        &CONFIGS[self as usize]
    }

    /// All processes share the planner, since compiling the expressions takes longer than most seeds' work.
    pub fn planner(self) -> Arc<Planner> {
        static PLANNERS: LazyLock<[Arc<Planner>; 5]> =
            LazyLock::new(|| Deployment::ALL.map(|it| Arc::new(Planner::new(it.config().clone()))));
        PLANNERS[self as usize].clone()
    }

    fn edit(self, file: &mut Table) {
        fn table(value: &mut Value) -> &mut Table {
            value.as_table_mut().expect("a table")
        }
        let mut remove = |section: &str, field: &str, name: &str| {
            table(&mut file[section]).remove(name);
            let routes = file["routes"].as_array_mut().expect("a list");
            routes.retain(|route| route[field].as_str() != Some(name));
        };
        match self {
            Self::Current => {}
            Self::Previous | Self::JustUpgraded => {
                remove("destinations", "to", "digest");
                for (_, source) in table(&mut file["sources"]) {
                    table(source).remove("forward_headers");
                    table(source).remove("catch_up");
                }
            }
            Self::WithoutArchive => {
                remove("destinations", "to", "archive");
                file["destinations"]["app"]["retries"] = vec!["10s"].into();
            }
            Self::WithoutCrm => remove("sources", "source", "crm"),
        }
    }
}

/// What a seed's operator deploys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeploymentPlan {
    Nothing,
    Configurations,
    /// The run starts on the previous release.
    Releases,
}

impl DeploymentPlan {
    pub fn draw(dice: &mut Rng) -> Self {
        [Self::Nothing, Self::Configurations, Self::Releases][dice.usize(..3)]
    }

    pub fn first(self) -> Deployment {
        if self == Self::Releases { Deployment::Previous } else { Deployment::Current }
    }
}

/// Deploys a few times within `length`, and ends on today's code and configuration.
pub async fn deploy(world: Arc<World>, length: Duration) {
    use Deployment::{Current, JustUpgraded, Previous, WithoutArchive, WithoutCrm};
    while world.has_faults() {
        sleep(world.seconds(0..length.as_secs() / 2)).await;
        let (next, change) = match (world.deployment_plan, world.deployment()) {
            (DeploymentPlan::Nothing, _) => return,
            (DeploymentPlan::Releases, Previous) => (JustUpgraded, "deployed: an upgrade"),
            (DeploymentPlan::Releases, _) => world
                .pick(&[(Previous, "deployed: a rollback"), (Current, "deployed: more headers")]),
            (DeploymentPlan::Configurations, _) => world.pick(&[
                (Current, "deployed: the whole configuration"),
                (WithoutArchive, "deployed: a destination less"),
                (WithoutCrm, "deployed: a source less"),
            ]),
        };
        world.count(change);
        world.set_deployment(next);
    }
    world.set_deployment(Current);
}
