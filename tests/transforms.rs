//! The transforms, against those of the `iceberg` crate.
#![allow(clippy::unwrap_used, clippy::panic)]

use floeberg::spec::datum::Datum;
use floeberg::spec::transform::Transform;
use floeberg::spec::types::Primitive;
use iceberg::spec::{Datum as Theirs, PrimitiveLiteral};

const NAMES: [&str; 7] =
    ["bucket[7]", "bucket[1000]", "truncate[3]", "year", "month", "day", "hour"];

fn plain(value: &PrimitiveLiteral) -> Datum<'_> {
    match value {
        PrimitiveLiteral::Int(it) => Datum::Long((*it).into()),
        PrimitiveLiteral::Long(it) => Datum::Long(*it),
        PrimitiveLiteral::Int128(it) => Datum::Decimal(*it),
        PrimitiveLiteral::String(it) => Datum::Bytes(it.as_bytes()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_same_results() {
    let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let number = random.i64(-1 << 55..1 << 55) >> random.u32(..55);
        let text: String = (0..random.usize(..6)).map(|_| random.char(..)).collect();
        let decimal =
            Theirs::decimal_from_str(format!("{}.{:02}", number / 100, number.abs() % 100));
        for (theirs, kind) in [
            (Theirs::int((number >> 30) as i32), Primitive::Int),
            (Theirs::long(number), Primitive::Long),
            (Theirs::date((number >> 35) as i32), Primitive::Date),
            (Theirs::timestamp_micros(number), Primitive::Timestamp { nanos: false, zoned: false }),
            (Theirs::string(&text), Primitive::String),
            (decimal.unwrap(), Primitive::Decimal { precision: 38, scale: 2 }),
        ] {
            for name in NAMES {
                let function =
                    iceberg::transform::create_transform_function(&name.parse().unwrap());
                let Ok(Some(expected)) = function.unwrap().transform_literal(&theirs) else {
                    continue;
                };
                let found = Transform::named(name).unwrap().apply(plain(theirs.literal()), kind);
                assert_eq!(found, Some(plain(expected.literal())), "{name} of {theirs}");
                compared += 1;
            }
        }
    }
    assert!(compared > 40_000);
}
