//! Reads a process's rank and rendezvous from the variables that torchrun, srun or mpirun sets.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::checksum::sha256_of;
use playtrace_torch::{Rendezvous, Store};

const DEFAULT_PORT: usize = 29500;

/// The variables that a launcher sets.
struct Launcher {
    size: &'static str,
    rank: &'static str,
    local_rank: &'static str,
    /// If all processes are on one machine, this variable has this value, or else the job's size.
    one_machine: (&'static str, Option<&'static str>),
    /// Together, these tell this start of the job from any other.
    attempt: &'static [&'static str],
}

/// The innermost launcher comes first: srun may start torchrun, and Open MPI may use srun. MPICH's variables
/// are last, since srun may set them too. `sbatch` alone sets none of these sizes.
const LAUNCHERS: [Launcher; 4] = [
    Launcher {
        size: "WORLD_SIZE",
        rank: "RANK",
        local_rank: "LOCAL_RANK",
        one_machine: ("LOCAL_WORLD_SIZE", None),
        attempt: &["TORCHELASTIC_RESTART_COUNT"],
    },
    Launcher {
        size: "OMPI_COMM_WORLD_SIZE",
        rank: "OMPI_COMM_WORLD_RANK",
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
        one_machine: ("OMPI_COMM_WORLD_LOCAL_SIZE", None),
        attempt: &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
    },
    Launcher {
        size: "SLURM_STEP_NUM_TASKS",
        rank: "SLURM_PROCID",
        local_rank: "SLURM_LOCALID",
        one_machine: ("SLURM_STEP_NUM_NODES", Some("1")),
        attempt: &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"],
    },
    Launcher {
        size: "PMI_SIZE",
        rank: "PMI_RANK",
        local_rank: "MPI_LOCALRANKID",
        one_machine: ("MPI_LOCALNRANKS", None),
        attempt: &[],
    },
];

/// The place of one process in a job of several.
#[derive(Debug, PartialEq)]
pub struct Launch {
    pub rendezvous: Rendezvous,
    /// The process's rank among those on its machine.
    pub local_rank: usize,
}

impl Launch {
    /// Returns `None` for a process on its own. `run` is the folder that the processes will share.
    pub fn from_env(run: &Path) -> Result<Option<Self>> {
        Self::from_variables(&|name| std::env::var(name).ok(), run)
    }

    fn from_variables(
        variable: &dyn Fn(&str) -> Option<String>,
        run: &Path,
    ) -> Result<Option<Self>> {
        let is_set = |name| variable(name).is_some();
        // `srun --pty` starts one shell, whatever the number of tasks.
        let is_shell = |found: &Launcher| found.rank == "SLURM_PROCID" && is_set("SLURM_PTY_PORT");
        let found =
            LAUNCHERS.iter().find(|launcher| is_set(launcher.size) && is_set(launcher.rank));
        let Some(launcher) = found.filter(|found| !is_shell(found)) else { return Ok(None) };
        let Launcher { size: size_name, rank: rank_name, .. } = launcher;
        let number = |name: &str, default: usize| {
            let Some(text) = variable(name) else { return Ok(default) };
            text.parse().with_context(|| format!("{name} is {text:?}; it must be a whole number"))
        };
        let world_size = number(size_name, 1)?;
        let rank = number(rank_name, 0)?;
        if world_size <= 1 {
            return Ok(None);
        }
        ensure!(
            rank < world_size,
            "{rank_name} is {rank}; it must be below {size_name}, {world_size}"
        );

        let attempt = launcher.attempt.iter().filter_map(|name| variable(name));
        let attempt = Vec::from_iter(attempt).join(".");
        let (name, value) = launcher.one_machine;
        let is_loopback = |host: String| {
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        };
        let is_local = variable(name) == Some(value.map_or(world_size.to_string(), String::from))
            || variable("MASTER_ADDR").is_some_and(is_loopback);
        let store = if let Some(host) = variable("MASTER_ADDR") {
            let port = u16::try_from(number("MASTER_PORT", DEFAULT_PORT)?).ok();
            let port =
                port.filter(|&port| port > 0).context("MASTER_PORT must be from 1 to 65535")?;
            let is_served = variable("TORCHELASTIC_USE_AGENT_STORE").as_deref() == Some("True");
            let host = if is_local && !is_served { Ipv4Addr::LOCALHOST.to_string() } else { host };
            Store::Tcp { host, port, is_server: rank == 0 && !is_served }
        } else {
            ensure!(
                !attempt.is_empty(),
                "{size_name} says that there are {world_size} processes; set MASTER_ADDR to the first one's host"
            );
            let name = format!(".playtrace-meeting-{}", &sha256_of(attempt.as_bytes())[..16]);
            Store::File(std::path::absolute(run)?.with_file_name(name))
        };
        let rendezvous = Rendezvous { store, attempt, rank, world_size, is_local };
        Ok(Some(Self { rendezvous, local_rank: number(launcher.local_rank, rank)? }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(variables: &str) -> Result<Option<Launch>> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        let variable = |name: &str| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        Launch::from_variables(&variable, Path::new("/runs/new"))
    }

    const SRUN: &str = "SLURM_STEP_NUM_TASKS=16 SLURM_PROCID=11 SLURM_LOCALID=3 \
                        SLURM_STEP_NUM_NODES=2 SLURM_JOB_ID=7";

    #[test]
    fn a_batch_script_an_interactive_shell_or_a_job_of_one_is_alone() {
        let shell = format!("{SRUN} SLURM_PTY_PORT=4000");
        for variables in
            ["", &shell, "SLURM_NTASKS=8 SLURM_PROCID=0", "RANK=0 WORLD_SIZE=1", "RANK=3"]
        {
            assert_eq!(launch(variables).unwrap(), None);
        }
    }

    #[test]
    fn each_step_of_a_slurm_job_meets_in_a_file_of_its_own_beside_the_run() {
        let [first, second] =
            [0, 1].map(|step| launch(&format!("{SRUN} SLURM_STEP_ID={step}")).unwrap().unwrap());
        let Rendezvous { store, rank, world_size, is_local, .. } = first.rendezvous;
        assert_eq!((rank, world_size, first.local_rank, is_local), (11, 16, 3, false));
        assert!(matches!(&store, Store::File(path) if path.parent() == Some("/runs".as_ref())));
        assert_ne!(store, second.rendezvous.store);
    }

    #[test]
    fn torchrun_within_srun_decides_and_serves_the_store() {
        let torchrun = "RANK=0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=4 MASTER_ADDR=first MASTER_PORT=9";
        for (agent, host, is_server) in [("True", "first", false), ("False", "127.0.0.1", true)] {
            let variables = format!("{SRUN} {torchrun} TORCHELASTIC_USE_AGENT_STORE={agent}");
            let Rendezvous { store, world_size, is_local, .. } =
                launch(&variables).unwrap().unwrap().rendezvous;
            assert_eq!(store, Store::Tcp { host: host.into(), port: 9, is_server });
            assert_eq!((world_size, is_local), (4, true));
        }
    }

    #[test]
    fn the_first_process_of_mpich_serves_the_store() {
        let mpich = "PMI_SIZE=2 PMI_RANK=0 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 MASTER_ADDR=first";
        let Rendezvous { store, is_local, .. } = launch(mpich).unwrap().unwrap().rendezvous;
        assert_eq!(store, Store::Tcp { host: "127.0.0.1".into(), port: 29500, is_server: true });
        assert!(is_local);
    }

    #[test]
    fn a_bad_variable_is_named() {
        for (variables, phrase) in [
            ("RANK=one WORLD_SIZE=2", "RANK is \"one\""),
            ("RANK=2 WORLD_SIZE=2", "must be below WORLD_SIZE"),
            ("RANK=0 WORLD_SIZE=2", "set MASTER_ADDR"),
            ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=first MASTER_PORT=0", "MASTER_PORT must be"),
        ] {
            assert!(launch(variables).unwrap_err().to_string().contains(phrase), "{variables}");
        }
    }
}
