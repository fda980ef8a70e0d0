//! Numbers are exact.

use proptest::{prelude::*, test_runner::RngSeed};

use crate::{assert_results, transform};

#[test]
fn numbers_keep_their_spelling() {
    assert_results(
        r#"
        [12345678901234567890123,19.10,-0,1.0,1E+3,1e999,0.10]  ::  map(.)  ::  [12345678901234567890123,19.10,-0,1.0,1E+3,1e999,0.10]
        {"id":12345678901234567890123,"n":19.10}  ::  "\(.id) \(.n) \(-.n)"  ::  "12345678901234567890123 19.10 -19.10"
        ["19.10"," 007 ","+1","-0.5"]  ::  map(tonumber)  ::  [19.10,7,1,-0.5]
        ["","1x","0x1","nan","--1","1 2"]  ::  map(try tonumber catch "no")  ::  ["no","no","no","no","no","no"]
        19.10  ::  [., 00.50, (tojson | fromjson)]  ::  [19.10,0.50,19.10]
        "#,
    );
}

#[test]
fn comparisons_use_every_digit() {
    assert_results(
        "
        12345678901234567890123  ::  [. == 12345678901234567890123, . == 12345678901234567890124, . < 12345678901234567890124]  ::  [true,false,true]
        19.10  ::  [. == 19.1, . == 1.91e1, . > 19.099999999999999999, 1.0 == 1, -0.0 == 0]  ::  [true,true,true,true,true]
        [1e999,-1e999,0.01,-0.5,-0.25,0,9e-999,100,99.9]  ::  sort  ::  [-1e999,-0.5,-0.25,0,9e-999,0.01,99.9,100,1e999]
        ",
    );
}

#[test]
fn arithmetic_is_decimal() {
    assert_results(
        "
        19.99  ::  [. * 100, (. * 100 | floor), 0.1 + 0.2, 1000 / 10, 1050 / 100, 1e2 + 1]  ::  [1999,1999,0.3,100,10.5,101]
        12345678901234567890123  ::  [. + 1, 9223372036854775807 + 1, floor]  ::  [12345678901234567890124,9223372036854775808,12345678901234567890123]
        1e300  ::  [. * . > ., . + 1 == .]  ::  [true,true]
        1e-20  ::  [. * . > 0, . / 1e20 > 0, . * 0]  ::  [true,true,0]
        ",
    );
}

const NUMBER: &str = r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,12})?";

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_numbers_pass_through_and_calculate_to_json(a in NUMBER, b in NUMBER) {
        let body = format!("[{a},{b}]");
        prop_assert_eq!(transform("map(.)", &body), Ok(body.clone()));
        let all = ". as [$a, $b] | [$a + $b, $a * $b, ($a / $b)?, ($a % $b)?, -$a, ($a | round)]";
        prop_assert!(pokea_json::is_valid(transform(all, &body).unwrap().as_bytes()));

        let (left, right) = (a.parse::<f64>().unwrap(), b.parse::<f64>().unwrap());
        if left != right {
            prop_assert_eq!(transform(".[0] < .[1]", &body), Ok((left < right).to_string()));
        }
    }
}
