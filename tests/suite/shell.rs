//! A client and a server as separate runs of the command, which share only files.

use std::fs;
use std::process::Command;

use lockstep_fhe::Stored;
use lockstep_fhe::tfhe::ClientKey;
use lockstep_fhe::unstable::INSECURE_MULTI_BIT;
use tempfile::TempDir;

use crate::cli::{Ran, command, feed, objects};
use crate::common::{CPU, size};
use crate::oracle::format::{folder, names};

struct Folder(TempDir);

impl Folder {
    /// A folder with quick keys, and `a` and `b` under them.
    fn with_keys() -> Self {
        let (folder, client) = (Self(tempfile::tempdir().unwrap()), ClientKey::generate(&INSECURE_MULTI_BIT));
        let path = |name: &str| folder.0.path().join(name);
        client.save(path("client")).and(client.server_key().save(path("server"))).unwrap();
        client.encrypt(-100i8).save(path("a")).and(client.encrypt(7i8).save(path("b"))).unwrap();
        folder
    }

    fn run(&self, arguments: &str) -> Ran {
        feed(command(arguments).current_dir(&self.0), b"")
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        let ran = self.run(arguments);
        assert!(ran.ok, "{}", ran.err);
        ran.out
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn the_manuals_commands_divide() {
    let folder = Folder(tempfile::tempdir().unwrap());
    folder.ok("keygen --client client.key --server server.key --public public.key");
    folder.ok("encrypt i8 -100 --key client.key --out a.ct");
    folder.ok("encrypt i8 7 --key public.key --out b.ct");
    assert_eq!(folder.ok("eval div_rem a.ct b.ct --key server.key --out q.ct --out r.ct --compress"), "");
    assert_eq!(folder.ok("decrypt q.ct r.ct --key client.key"), "-14 -2\n");
    let before = [folder.read("client.key"), folder.read("server.key")];
    let refused = folder.run("keygen --client client.key --server server.key");
    assert!(
        !refused.ok
            && refused.err.contains("--force")
            && before == [folder.read("client.key"), folder.read("server.key")]
    );
    assert!(
        folder
            .run("keygen --client client.key --server server.key --force --seed 1")
            .err
            .contains("guessable")
    );
    assert!(
        folder
            .run("decrypt q.ct --key client.key")
            .err
            .contains("q.ct: the ciphertext was made under other keys")
    );
}

#[test]
fn keygen_streams_ckks_keys_that_a_program_can_use() {
    use lockstep_fhe::ckks::{ClientKey, Evaluator, PublicKey};

    let (folder, keygen) = (Folder(tempfile::tempdir().unwrap()), "keygen --client c --server s");
    for (flags, cause) in [
        ("--depth 2", "--ckks"),
        ("--ckks --params classic", "cannot be used with"),
        ("--ckks --few-keys", "--bootstrapping"),
        ("--ckks --bootstrapping -1", "use one above 0"),
        ("--ckks --depth 99", "the most are a depth of"),
    ] {
        let refused = folder.run(&format!("{keygen} {flags}"));
        assert!(!refused.ok && refused.err.contains(cause), "{flags}: {}", refused.err);
    }
    let (flags, bootstrapping) = size(("", None), ("--bootstrapping 4 --few-keys", Some(4.0)));
    let made = folder.run(format!("{keygen} --public p --ckks --depth 2 --rotations -1,2 {flags}").trim());
    let megabytes = folder.read("s").len() as f64 / 1e6;
    assert!(made.ok && made.err.contains(&format!("takes {megabytes:.1} MB as a file")), "{}", made.err);

    let (client, public) = (
        ClientKey::from_bytes(&folder.read("c")).unwrap(),
        PublicKey::from_bytes(&folder.read("p")).unwrap(),
    );
    let server = Evaluator::new(&Stored::from_bytes(&folder.read("s")).unwrap(), &CPU).unwrap();
    let x = server.load(&public.encrypt(&[1.5]).unwrap()).unwrap();
    let power = (0..size(2, 3)).fold(x.clone(), |power, _| power * &x).rotate(-1);
    let found: f64 = client.decrypt(&server.compute(power).unwrap()).unwrap()[1];
    assert!((found - size(3.375, 5.0625)).abs() < 1e-4 && client.params().bootstrapping() == bootstrapping);
    assert!(folder.run(&format!("{keygen} --ckks")).err.contains("--force"));
}

#[test]
fn run_takes_a_stored_program_and_inspect_describes_it() {
    use lockstep_fhe::tfhe::{Plan, Program};

    let (folder, mut builder) = (Folder::with_keys(), Program::builder());
    let (a, b, limit) = (builder.input::<i8>(), builder.input::<i8>(), builder.clear_input::<i8>());
    builder.compile((a.max(&b), b.gt(limit)), Plan::Lean).unwrap().save(folder.0.path().join("p")).unwrap();
    let described = folder.ok("inspect p");
    assert!(
        described.contains("TFHE program")
            && described.contains("2 × i8, clear i8")
            && !described.contains("key set")
    );
    folder.ok("run p a b clear:-5 --key server --out x --out y --compress");
    assert_eq!(folder.ok("decrypt x y --key client"), "7 true\n");
    for (arguments, cause) in [
        ("p a b --out x --out y", "takes 3 inputs, not 2"),
        ("p a b a --out x --out y", "input 2, a: the program takes it in the clear"),
        ("p a y clear:1 --out x --out z", "input 1, y: it is bool, but must be i8"),
        ("p a b clear:200 --out x --out y", "200 does not fit i8"),
        ("p a b clear:1 --out x", "the program has 2 results"),
        ("a a b clear:1 --out x", "not a TFHE program"),
    ] {
        let refused = folder.run(&format!("run {arguments} --key server"));
        assert!(!refused.ok && refused.err.contains(cause), "{arguments}: {}", refused.err);
    }
}

#[test]
fn eval_writes_the_same_bytes_on_every_device_and_each_reads_the_others() {
    let folder = Folder::with_keys();
    for (device, other) in [("cpu", "opencl"), ("opencl", "cpu")] {
        folder.ok(&format!(
            "eval div_rem a b --key server --out q-{device} --out r-{device} --compress --device {device}"
        ));
        folder.ok(&format!("eval mul q-{device} r-{device} --key server --out p-{device} --device {other}"));
    }
    assert!(
        ["q", "r", "p"]
            .iter()
            .all(|name| folder.read(&format!("{name}-cpu")) == folder.read(&format!("{name}-opencl")))
    );
    assert_eq!(folder.ok("decrypt p-opencl --key client"), "28\n");
}

#[test]
fn eval_takes_the_operands_of_calc() {
    let folder = Folder::with_keys();
    folder.ok("eval lt a b --key server --out less");
    for (words, result) in [
        ("sub clear:-0x10 b", "-23"),
        ("SHL b Clear:2", "28"),
        ("rotl b u64:trivial:9", "14"),
        ("cast a u16", "65436"),
        ("select less clear:u8:200 clear:1", "200"),
        ("sum a b b clear:1", "-85"),
        ("not less", "false"),
        ("add a a", "56"),
    ] {
        folder.ok(&format!("eval {words} --key server --out result"));
        assert_eq!(folder.ok("decrypt result --key client").trim(), result, "{words}");
    }
    assert_eq!(
        objects(&folder.run("eval neg b --key server --out b --json"))[0]["digest"].as_str().unwrap().len(),
        64
    );
    assert_eq!(objects(&folder.run("decrypt a b --key client --json"))[0]["result"], "-100 -7");
}

#[test]
fn mistakes_are_named_and_change_no_file() {
    let folder = Folder::with_keys();
    folder.ok("encrypt u8 1 --key client --out unsigned");
    let before = ["client", "server", "a"].map(|name| folder.read(name));
    for (arguments, cause) in [
        ("eval add a unsigned --key server --out a", "an operand is u8, but must be i8"),
        ("eval add a 5 --key server --out a", "write clear:5"),
        ("eval add a missing --key server --out a", "missing: could not open"),
        ("eval add a clear:200 --key server --out a", "200 does not fit i8"),
        ("eval add clear:1 clear:2 --key server --out a", "no operand gives the type"),
        ("eval div a clear:0 --key server --out a", "the clear divisor is zero"),
        ("eval div_rem a b --key server --out a", "has 2 results"),
        ("eval div_rem a b --key server --out a --out ./a", "named twice"),
        ("eval add a --key server --out a", "takes 2 operands"),
        ("eval add a b --key client --out a", "client: this is a TFHE client key, not a TFHE server key"),
        ("eval add a b --key server --out client", "this is a secret key"),
        ("eval add a b --key server --out server", "this is a key"),
        ("keygen --client new --server server", "this is a key; choose another name, or pass --force"),
        ("encrypt u8 1 --key client --out new/", "this is a folder"),
        ("encrypt u8 1 --key client --out -", "/dev/stdout"),
        ("encrypt u8 1 --key client --out -1.ct", "unexpected argument"),
        ("encrypt u8 256 --key client --out a", "does not fit u8"),
        ("encrypt u8 1 --key server --out a", "not a TFHE client key or a TFHE public key"),
        ("decrypt server --key client", "not a TFHE ciphertext"),
        ("keygen --client new --server new", "named twice"),
        ("keygen --client new --server client", "this is a secret key"),
        ("inspect .", "could not read"),
    ] {
        let ran = folder.run(arguments);
        assert!(!ran.ok && ran.err.contains(cause), "{arguments}: {}", ran.err);
    }
    assert!(before == ["client", "server", "a"].map(|name| folder.read(name)));
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 5);
}

/// Past a limit on its files' size a process is killed, or gets an error like a full disk's if it ignores that signal.
#[cfg(unix)]
#[test]
fn a_full_disk_or_a_kill_leaves_the_old_file_whole() {
    let folder = Folder::with_keys();
    let before = folder.read("a");
    for (trap, code) in [("trap '' XFSZ;", Some(1)), ("", None)] {
        let script = format!(
            "{trap} ulimit -c 0; ulimit -f 16; exec \"$0\" eval neg a --key server --out a --device cpu"
        );
        let ran = Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_lockstep")])
            .current_dir(&folder.0)
            .output()
            .unwrap();
        assert!(ran.status.code() == code && folder.read("a") == before, "{ran:?}");
        assert!(code.is_none() || String::from_utf8_lossy(&ran.stderr).contains("a: could not write"));
        assert!(code.is_none() || fs::read_dir(&folder.0).unwrap().count() == 4);
    }
}

/// Whether a process has a file open in a folder, with or without a name, that it has begun to write.
#[cfg(target_os = "linux")]
fn is_writing(process: u32, folder: &std::path::Path) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    descriptors.map(|entry| entry.path()).any(|link| {
        fs::read_link(&link).is_ok_and(|file| file.starts_with(folder))
            && fs::metadata(&link).is_ok_and(|file| file.is_file() && file.len() > 0)
    })
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_during_keygen_leaves_all_of_the_keys_or_nothing() {
    use std::io::Read;

    for (signal, while_writing, files) in
        [(libc::SIGINT, false, 0), (libc::SIGINT, true, 3), (libc::SIGTERM, true, 3), (libc::SIGHUP, true, 3)]
    {
        let folder = Folder(tempfile::tempdir().unwrap());
        let path = folder.0.path().canonicalize().unwrap();
        let mut keygen = command("keygen --client c --server s --public p --seed 1");
        // SAFETY: `signal` may be called between fork and exec. A shell makes its background jobs ignore SIGINT, and this
        // undoes that.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut keygen, move || {
                libc::signal(signal, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut child = keygen.current_dir(&path).spawn().unwrap();
        // The warning about the seed comes just before the keys are made.
        child.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        while while_writing && !is_writing(child.id(), &path) && !path.join("p").exists() {
            assert!(child.try_wait().unwrap().is_none_or(|status| status.success()));
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        if child.try_wait().unwrap().is_none() {
            // SAFETY: this takes no pointers, and the child has not been waited for, so the id is still its own.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
        assert_eq!(child.wait().unwrap().success(), files > 0, "signal {signal}");
        assert_eq!(fs::read_dir(&path).unwrap().count(), files, "signal {signal}");
        assert!(files == 0 || folder.run("inspect c s p").ok);
    }
}

/// The key that these commands name is missing, so an error about the output shows that it was checked first.
#[cfg(unix)]
#[test]
fn an_output_that_cannot_be_written_is_found_before_any_work() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let folder = Folder::with_keys();
    let path = |name: &str| folder.0.path().join(name);
    let set_mode =
        |name: &str, mode: u32| fs::set_permissions(path(name), fs::Permissions::from_mode(mode)).unwrap();
    fs::create_dir(path("closed"))
        .and(fs::create_dir(path("shared")))
        .and(fs::write(path("shared/taken"), ""))
        .unwrap();
    assert!(Command::new("mkfifo").arg(path("pipe")).status().unwrap().success());
    // `cp` makes the copy, since a file that this process had open for writing could be inherited, and so be busy.
    assert!(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_lockstep"))
            .arg(path("lockstep"))
            .status()
            .unwrap()
            .success()
    );
    for (name, mode) in [
        (".", 0o777),
        ("lockstep", 0o755),
        ("a", 0o644),
        ("closed", 0o555),
        ("pipe", 0o444),
        ("shared", 0o1777),
        ("shared/taken", 0o644),
    ] {
        set_mode(name, mode);
    }
    // No permission stops root, so it runs the command as another user. Only then is there another user's file.
    let is_root = fs::metadata(path("a")).unwrap().uid() == 0;
    for out in ["closed/new", "pipe"].into_iter().chain(is_root.then_some("shared/taken")) {
        for arguments in [
            "eval neg a --key missing --out",
            "encrypt u8 1 --key missing --out",
            "keygen --seed 1 --client c --server",
        ] {
            let mut command = Command::new(path("lockstep"));
            if is_root {
                std::os::unix::process::CommandExt::uid(&mut command, 65534);
            }
            let ran = command.args(arguments.split(' ')).arg(out).current_dir(&folder.0).output().unwrap();
            let err = String::from_utf8_lossy(&ran.stderr);
            assert!(
                ran.status.code() == Some(1) && err.contains(&format!("error: {out}: could not save")),
                "{err}"
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn a_key_of_either_kind_can_come_from_a_pipe() {
    let folder = Folder::with_keys();
    let client = ClientKey::open(folder.0.path().join("client")).unwrap();
    for key in [client.to_bytes().unwrap(), client.public_key().unwrap().to_bytes().unwrap()] {
        assert!(feed(command("encrypt u6 63 --key /dev/stdin --out new").current_dir(&folder.0), &key).ok);
        assert_eq!(folder.ok("decrypt new --key client"), "63\n");
    }
}

#[cfg(unix)]
#[test]
fn standard_output_is_added_to_and_not_replaced() {
    let (folder, script) =
        (Folder::with_keys(), "printf old > log; \"$0\" encrypt u8 1 --key client --out /dev/stdout >> log");
    assert!(
        Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_lockstep")])
            .current_dir(&folder.0)
            .status()
            .unwrap()
            .success()
    );
    assert!(folder.read("log").starts_with(b"oldLOCKSTEP"));
}

#[test]
fn inspect_describes_every_kind_in_a_few_words() {
    let reports = objects(&feed(command("inspect --json").args(names()).current_dir(folder()), b""));
    assert!(
        reports.len() == names().len()
            && reports.iter().all(|report| report["version"] == 1 && report.to_string().len() < 400)
    );
    let find = |name: &str| reports.iter().find(|report| report["file"] == name).unwrap();
    assert_eq!(
        ["kind", "type", "form"].map(|key| &find("tfhe-compressed")[key]),
        ["TFHE ciphertext", "i8", "compressed"]
    );
    assert_eq!(find("tfhe-seeded")["memory"], 4 * (8 + 8 * 2049));
    assert_eq!(find("ckks-client")["key_set"], find("ckks-server")["key_set"]);
    let keys: Vec<_> = find("tfhe-client").as_object().unwrap().keys().collect();
    assert_eq!(keys, ["file", "kind", "version", "bytes", "key_set", "parameters", "memory"]);
}
