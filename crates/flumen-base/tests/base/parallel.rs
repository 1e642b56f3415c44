//! The blocking parallel map.

use std::collections::HashSet;
use std::thread;

use flumen_base::{Error, ErrorKind, parallel_map};

#[test]
fn results_keep_the_order_of_the_items() {
    for length in [0, 1, 7, 100] {
        let items: Vec<usize> = (0..length).collect();
        let doubled: Vec<usize> = items.iter().map(|item| item * 2).collect();
        for threads in [0, 1, 3, 200] {
            let results = parallel_map(&items, threads, |item| Ok(item * 2));
            assert_eq!(results.as_ref(), Ok(&doubled), "{threads} threads");
        }
    }
}

#[test]
fn the_caller_is_one_of_the_threads() {
    let ids = parallel_map(&[(); 12], 3, |_| Ok(thread::current().id())).unwrap();
    let distinct: HashSet<_> = ids.into_iter().collect();
    assert_eq!(distinct.len(), 3);
    assert!(distinct.contains(&thread::current().id()));
}

#[test]
fn the_earliest_error_is_returned() {
    let items: Vec<usize> = (0..20).collect();
    for threads in [1, 4, 20] {
        let result = parallel_map(&items, threads, |&item| match item {
            7 | 8 | 19 => Err(Error::data(item)),
            _ => Ok(()),
        });
        assert_eq!(result, Err(Error::data(7)));
    }
}

#[test]
fn a_panic_on_any_thread_becomes_an_error() {
    for culprit in [0, 3] {
        let result = parallel_map(&[0, 1, 2, 3], 2, |&item| {
            assert!(item != culprit, "item {item}");
            Ok(())
        });
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Operation);
        assert_eq!(
            error.message(),
            format!("the code panicked: item {culprit}")
        );
    }
}
