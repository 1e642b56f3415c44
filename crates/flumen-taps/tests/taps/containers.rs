//! Publishing on the file systems that containers have. Each test runs again in a process with a
//! mount namespace of its own, so its mounts end with it.

use std::fs;
use std::process::Command;

use crate::test_store::{TestStore, assert_error};

const FOLDER_VARIABLE: &str = "FLUMEN_TEST_CONTAINER_FOLDER";

/// Runs the shell commands `set_up` in an empty folder, and then `test` on that folder. The
/// commands may export variables to the test.
fn in_container(set_up: &str, test: impl FnOnce(&TestStore)) {
    if let Ok(folder) = std::env::var(FOLDER_VARIABLE) {
        return test(&TestStore::new(&folder, vec![], ()));
    }
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec"])
        .arg(format!("{set_up}\nexec \"$0\" --ignored --exact \"$1\""))
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(FOLDER_VARIABLE, folder.path())
        .current_dir(&folder)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(text.contains("ok. 1 passed"), "{text}");
}

fn mount(store: &TestStore, arguments: &str) {
    let mut command = Command::new("mount");
    let status = command
        .args(arguments.split(' '))
        .current_dir(store.path(""))
        .status();
    assert!(status.unwrap().success());
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_folder_in_a_lower_layer_is_replaced() {
    in_container(
        "mkdir t; mount -t tmpfs none t; cd t; mkdir upper work merged",
        |store| {
            store
                .publish_folder("t/lower/out", &[], &["k=1/a", "k=2/b"])
                .unwrap();
            mount(
                store,
                "-t overlay none -o lowerdir=t/lower,upperdir=t/upper,workdir=t/work,userxattr t/merged",
            );
            store
                .publish_folder("t/merged/out", &["k=1/a"], &["k=3/c"])
                .unwrap();
            assert_eq!(store.texts("t/merged"), ["k=1/a", "k=3/c"]);
            assert_eq!(fs::read_dir(store.path("t/merged")).unwrap().count(), 1);
            assert!(!store.path("t/merged/out/k=2").exists());
        },
    );
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_mounted_folder_is_replaced_and_keeps_what_is_set_aside() {
    in_container("mkdir host out; mount --bind host out", |store| {
        store.publish_folder("out", &[], &["a"]).unwrap();
        let (staging, mut update) = store.plan_folder("out", &[], &["b"]).unwrap();
        update.set_aside = vec!["a".into()];
        staging.publish_folder(update).unwrap();
        assert_eq!(store.texts("host"), ["b"]);
        assert_eq!(store.texts("host/.out.bak"), ["a"]);
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_mount_inside_a_folder_is_left_alone() {
    in_container(
        "mkdir -p host out/.cache; mount --bind host out/.cache",
        |store| {
            store.put("host/mine", "mine");
            store.publish_folder("out", &[], &["a"]).unwrap();
            assert_eq!(store.texts("{host,out}"), ["mine", "a"]);
        },
    );
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_mounted_file_is_overwritten() {
    let set_up = "printf 'a long text of mine' >host; touch x empty; mount --bind host x
        mkdir fixed; touch fixed/x; mount --bind -o ro fixed fixed; mount --bind empty fixed/x";
    in_container(set_up, |store| {
        store.publish_file("x", "new", None).unwrap();
        assert_eq!(store.text("host").unwrap(), "new");
        assert_eq!(store.text(".x.bak").unwrap(), "a long text of mine");
        store
            .publish_file("fixed/x", "in a read-only folder", None)
            .unwrap();
        assert_eq!(store.text("empty").unwrap(), "in a read-only folder");
    });
}

#[test]
#[ignore = "needs mount namespaces and a C compiler"]
fn a_file_system_without_locks_gets_leases() {
    let set_up = r#"printf '#include <errno.h>\nint flock(int f, int o) { errno = ENOLCK; return -1; }' |
        cc -shared -fPIC -x c -o .no_flock.so -; export LD_PRELOAD=$PWD/.no_flock.so"#;
    in_container(set_up, |store| {
        let lock = store
            .taps
            .lock(&store.at(".state"), &mut || panic!("nobody has it"))
            .unwrap();
        assert!(store.text(".state/lock").unwrap().contains("expires"));
        let mut give_up = || Err(flumen_base::Error::io("taken"));
        assert_error(
            store.taps.lock(&store.at(".state"), &mut give_up),
            &["taken"],
        );
        drop(lock);
        let live = store.prepare_folder("out", &[], &["a"]).unwrap();
        store.publish_file("x", "x", None).unwrap();
        live.commit().unwrap();
        assert_eq!(store.texts(""), ["a", "x"]);
        assert_eq!(store.temporary_files(), [""; 0]);
    });
}
