//! Lists, random values, text and transciphering from the command line.

use std::fs;

use lockstep_fhe::Stored;
use lockstep_fhe::tfhe::{ClientKey, Plan, Program};
use lockstep_fhe::unstable::INSECURE_CLASSIC;
use tempfile::TempDir;

use super::transcipher::in_counter_mode;
use crate::cli::{Ran, command, feed, objects};

const KEYS: &str = "--key server --packing packing --device cpu";

struct Folder(TempDir);

impl Folder {
    /// Quick keys. The packing key is made afterwards, as it would be for an old client key.
    fn new() -> Self {
        let (folder, client) =
            (Self(tempfile::tempdir().unwrap()), ClientKey::insecure_from_seed(&INSECURE_CLASSIC, 5));
        let path = |name: &str| folder.0.path().join(name);
        client.save(path("client")).and(client.server_key().save(path("server"))).unwrap();
        client.public_key().unwrap().save(path("public")).unwrap();
        folder.ok("packing-key --key client --out packing");
        folder
    }

    /// `more` are arguments that may have spaces in them.
    fn run(&self, arguments: &str, more: &[&str], input: &[u8]) -> Ran {
        feed(command(arguments).args(more).current_dir(&self.0), input)
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> Ran {
        let ran = self.run(arguments, &[], b"");
        assert!(ran.ok, "{}", ran.err);
        ran
    }

    fn decrypt(&self, files: &str) -> String {
        self.ok(&format!("decrypt {files} --key client")).out.trim_end_matches('\n').into()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, cause: &str) {
        let ran = self.run(arguments, &[], b"");
        assert!(!ran.ok && ran.err.contains(cause) && !self.0.path().join("never").exists(), "{}", ran.err);
    }
}

#[test]
fn lists_are_made_packed_unpacked_and_run() {
    let folder = Folder::new();
    assert!(
        folder
            .run(
                "encrypt i8 -1 - 4 --list --key public --out a",
                &[],
                b"\xef\xbb\xbf2\r\n\r\n -0x3 # three\r\n"
            )
            .ok
    );
    folder.ok("encrypt bool true --key client --out b");
    folder.ok(&format!("pack a b {KEYS} --out both"));
    assert_eq!(folder.decrypt("a both"), "-1 2 -3 4 -1 2 -3 4 true");
    assert_eq!(objects(&folder.ok("inspect both --json"))[0]["types"], "4 × i8, bool");
    folder.ok(&format!("unpack both --at 4,2 {KEYS} --out flag --out number"));
    folder.ok(&format!("eval select flag number clear:0 {KEYS} --pack --out chosen"));
    assert_eq!(folder.decrypt("chosen"), "-3");

    let mut builder = Program::builder();
    let (values, flag) = ([(); 4].map(|()| builder.input::<i8>()), builder.input::<bool>());
    let total = flag.select(values.iter().sum::<lockstep_fhe::tfhe::Fhe<i8>>(), builder.clear_input::<i8>());
    builder.compile((total, !flag), Plan::Lean).unwrap().save(folder.0.path().join("program")).unwrap();
    let digest = |flags: &str| {
        objects(&folder.ok(&format!("run program both clear:9 {KEYS} --list --out r --json{flags}")))[0]["digest"].clone()
    };
    let [plain, first, again, other] = ["", "--nonce=-1", "--nonce=-1", "--nonce 2"].map(|nonce| {
        digest(&if nonce.is_empty() { String::new() } else { format!(" --rerandomise public {nonce}") })
    });
    assert!(plain != first && first == again && first != other);
    assert_eq!(folder.decrypt("r"), "2 false");

    folder.refuses("unpack both --key server --list --out never", "both is packed; pass --packing");
    folder.refuses(
        "pack a --key server --out never",
        "pass --packing with the key that `lockstep packing-key` makes",
    );
    folder.refuses(&format!("unpack both --at 5 {KEYS} --out never"), "has 5 values, and none at position 5");
    folder.refuses(&format!("unpack both {KEYS} --out never"), "has 5 results");
    folder.refuses(&format!("unpack b {KEYS} --out never"), "one ciphertext, and not a list");
    folder.refuses(&format!("pack a {KEYS} --list --out never"), "neither --list nor --compress");
    folder.refuses(&format!("run program a a {KEYS} --pack --out never"), "takes 6 inputs, not 8");
    folder.refuses(
        &format!("run program b a clear:1 {KEYS} --pack --out never"),
        "input 0, b: it is bool, but must be i8",
    );
    folder.refuses(
        &format!("eval neg a {KEYS} --out never"),
        "not a TFHE ciphertext; take its values out with `lockstep unpack`",
    );
    folder.refuses("encrypt u8 1 2 --key client --out never", "pass --list");
    folder.refuses("encrypt u8 1 256 --list --key client --out never", "does not fit u8");
    folder.refuses("encrypt u8 1 --key client --out packing", "choose another name");
}

#[test]
fn random_values_repeat_with_their_seed() {
    let folder = Folder::new();
    let draw = |flags: &str| {
        folder.ok(&format!("random u16 {flags} --count 8 {KEYS} --pack --out r"));
        folder.decrypt("r")
    };
    assert!(draw("--seed 7") == draw("--seed=7") && draw("--seed=-7") != draw("--seed 7"));
    assert!(draw("--seed a --below 3").split(' ').all(|value| ["0", "1", "2"].contains(&value)));
    folder.refuses(&format!("random u8 --seed a --below 0 {KEYS} --out never"), "at least 1");
    folder.refuses(&format!("random u8 --seed a --below 256 {KEYS} --out never"), "leave it out");
    folder.refuses(&format!("random u8 --seed a --below u16:300 {KEYS} --out never"), "has a prefix");
    folder.refuses(&format!("random u8 --seed --pack {KEYS} --out never"), "a value is required for '--seed");
    folder.refuses(&format!("random u8 --seed= {KEYS} --out never"), "a value is required for '--seed");
}

#[test]
fn text_stays_as_it_was_typed() {
    let folder = Folder::new();
    for typed in ["-5 Degrees: clear:u8 ", " $HOME #1 \"a\"", ""] {
        assert!(folder.run("encrypt text --pad 22 --key public --out t --", &[typed], b"").ok);
        assert_eq!(folder.decrypt("t"), typed);
    }
    assert!(folder.run("encrypt text --key client --out t", &[" Ada: 1 "], b"").ok);
    folder.ok(&format!("text trim t {KEYS} --pack --out trimmed"));
    assert!(folder.run(&format!("text find trimmed {KEYS} --out at --out found"), &["clear:: 1"], b"").ok);
    folder.ok(&format!("text concat trimmed t {KEYS} --out both"));
    assert_eq!(folder.decrypt("at found both"), "3 true Ada: 1 Ada: 1 ");
    folder.ok(&format!("pack t {KEYS} --out packed"));
    folder.ok(&format!("unpack packed --at 1,2 {KEYS} --list --out bytes"));
    folder.ok(&format!("text to_uppercase bytes {KEYS} --out upper"));
    let results = &objects(&folder.ok("decrypt packed bytes upper --key client --json"))[0]["results"];
    assert_eq!(results, &serde_json::json!([" Ada: 1 ", "65 100", "AD"]));
    folder.refuses(&format!("text eq t Ada {KEYS} --out never"), "write clear:Ada");
    folder.refuses(
        "encrypt text café --key client --out never",
        "character 3 of the text is NUL, or is not ASCII",
    );
    folder.refuses("encrypt text -5 --key client --out never", "-- -5");
    folder.refuses(&format!("text eq t {KEYS} --out never"), "takes two texts");
    folder.refuses(&format!("text len client {KEYS} --out never"), "a TFHE client key, not a TFHE text");
}

#[test]
fn a_file_in_counter_mode_is_transciphered() {
    let (folder, key, iv) = (Folder::new(), [9; 16], 0x0011_2233_4455_6677_8899_aabb_ccdd_eeff_u128);
    fs::write(folder.0.path().join("data"), in_counter_mode(key, iv.to_be_bytes(), &[1, 2, 0xfe, 0xff]))
        .unwrap();
    folder.ok(&format!("encrypt u8 {}--list --key client --out aes", "9 ".repeat(16)));
    let command = |ty: &str, key: &str, iv: &str| {
        format!("transcipher {ty} data --aes-key {key} --iv {iv} {KEYS} --pack --out")
    };
    let iv = format!("{iv:032X}");
    folder.ok(&format!("{} values", command("i16", "aes", &iv)));
    assert_eq!(folder.decrypt("values"), "513 -2");
    fs::write(folder.0.path().join("rest"), &fs::read(folder.0.path().join("data")).unwrap()[2..]).unwrap();
    folder.ok(&format!("{} later --offset 2", command("i16", "aes", &iv).replace("data", "rest")));
    assert_eq!(folder.decrypt("later"), "-2");
    folder.refuses(&format!("{} never", command("u64", "aes", &iv)), "4 bytes, which are not values of u64");
    folder.refuses(&format!("{} never", command("u8", "values", &iv)), "not a list of 16 u8");
    folder.refuses(&format!("{} never", command("u8", "aes", &iv[1..])), "32 hexadecimal digits");
}
