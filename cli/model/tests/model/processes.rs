//! One run on several processes.

use std::io::Read;

use super::*;

impl Lab {
    /// Runs a command under a launcher, and returns its stdout.
    pub fn launch(&self, launcher: &Path, options: &str, arguments: &str) -> String {
        let model = self.command(arguments);
        let mut job = playtrace_testbed::isolated(launcher);
        job.args(options.split(' ')).arg(model.get_program()).args(model.get_args());
        job.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        succeeds(job.current_dir(self.0.path()).stdin(Stdio::null())).0
    }

    pub fn mpirun(&self, processes: usize, arguments: &str) -> String {
        const OPTIONS: &str = "--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo";
        self.launch("mpirun".as_ref(), &format!("{OPTIONS} -n {processes}"), arguments)
    }

    pub fn train_with_twice_the_batch(&self, arguments: &str) {
        self.write("doubled.toml", MINIATURE.replace("batch = 4", "batch = 8"));
        self.run(&format!("train corpus --config doubled.toml {arguments}"));
    }

    /// Starts a process as srun would, but with no launcher that would end one for the other.
    fn start_one_of_two(&self, arguments: &str, step: &str, rank: &str) -> ChildGuard {
        let mut command = self.command(arguments);
        command.envs([("SLURM_STEP_NUM_TASKS", "2"), ("SLURM_STEP_NUM_NODES", "1")]);
        command.envs([("SLURM_PROCID", rank), ("SLURM_STEP_ID", step)]);
        ChildGuard(command.stderr(Stdio::piped()).spawn().unwrap())
    }

    fn start_two(&self, arguments: &str, step: &str, rows: usize) -> [ChildGuard; 2] {
        let both = ["0", "1"].map(|rank| self.start_one_of_two(arguments, step, rank));
        wait_for("metrics", || Ok(self.metrics("run").len() >= rows)).unwrap();
        both
    }
}

fn await_failure(mut process: ChildGuard) -> String {
    let mut stderr = String::new();
    process.0.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
    assert_eq!(process.0.wait().unwrap().code(), Some(1), "{stderr}");
    stderr
}

#[test]
fn two_processes_give_the_weights_of_one_with_twice_the_batch() {
    let lab = Lab::new();
    lab.curate("second", 10, 20, "corpus");
    lab.configure("compute = { accumulate = 2, recompute = true }");
    let output = lab.mpirun(2, "train corpus --config changed.toml --out two --steps 12 --json");
    assert_eq!(serde_json::from_str::<Value>(&output).unwrap()["processes"], 2);
    lab.train_with_twice_the_batch("--out one --steps 12");
    lab.assert_same_model("two", "one");

    // The optimiser's state, which each process had half of, goes to one process and then to three.
    lab.run("train --out two --resume --steps 14");
    lab.write("whole.toml", "compute = { accumulate = 'auto', recompute = false }");
    lab.mpirun(3, "train --out two --resume --steps 17 --config whole.toml");
    for steps in [14, 17] {
        lab.run(&format!("train --out one --resume --steps {steps}"));
    }
    lab.assert_same_model("two", "one");
    let names = fs::read_dir(lab.0.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(names.into_iter().all(|name| !name.to_string_lossy().starts_with('.')));
}

#[test]
fn processes_that_resume_different_runs_are_refused_before_any_update() {
    let lab = Lab::new();
    lab.run(&format!("{TRAIN} --out run0 --steps 2"));
    copy_folder(&lab.path("run0"), &lab.path("run1")).unwrap();
    let both = ["0", "1"].map(|rank| {
        lab.start_one_of_two(&format!("train --out run{rank} --resume --steps 4"), "0", rank)
    });
    for stderr in both.map(await_failure) {
        assert!(stderr.contains("all must see the same --out"), "{stderr}");
    }
    assert_eq!(lab.metrics("run0").len(), 2);
}

#[test]
fn all_stop_when_one_is_told_to_or_dies_and_the_run_resumes() {
    let lab = Lab::new();
    let [first, second] = lab.start_two(&format!("{TRAIN} --out run --steps 100"), "0", 1);
    drop(second);
    assert!(await_failure(first).contains("stopped; add --resume"));

    let rows = lab.metrics("run").len();
    let [first, mut second] = lab.start_two("train --out run --resume", "1", rows + 1);
    second.0.kill().unwrap();
    let stderr = await_failure(first);
    assert!(stderr.contains("processes has ended") && stderr.contains("--resume"), "{stderr}");

    assert_resumed_midway(&lab.run("train --out run --resume").1);
    assert_eq!(lab.metrics("run").len(), 50);
}

#[test]
fn processes_on_one_machine_listen_on_loopback_only() {
    let lab = Lab::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let both = ["0", "1"].map(|rank| {
        let mut command = lab.command(&format!("{TRAIN} --out run --steps 1000"));
        command.envs([("WORLD_SIZE", "2"), ("RANK", rank), ("LOCAL_RANK", rank)]);
        command.envs([("MASTER_ADDR", "127.0.0.1"), ("MASTER_PORT", &port.to_string())]);
        ChildGuard(command.stderr(Stdio::null()).spawn().unwrap())
    });
    wait_for("metrics", || Ok(!lab.metrics("run").is_empty())).unwrap();
    let flags = ["--listening", "--tcp", "--numeric", "--processes"];
    let (listed, _) = succeeds(Command::new("ss").args(flags));
    let pids = both.each_ref().map(|process| format!("pid={},", process.0.id()));
    let is_ours = |line: &&str| pids.iter().any(|pid| line.contains(pid));
    let addresses: Vec<&str> =
        listed.lines().filter(is_ours).filter_map(|line| line.split_whitespace().nth(3)).collect();
    assert!(addresses.contains(&&*format!("127.0.0.1:{port}")), "{listed}");
    assert!(addresses.iter().all(|address| address.starts_with("127.0.0.1:")), "{addresses:?}");
}
