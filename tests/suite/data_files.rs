//! Data in text, NumPy and PNG files.

use std::io::{Cursor, Write};

use crate::cli::{Folder, Ran};
use crate::harness::{Suite, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_table_reads_the_same_however_it_was_saved,
        each_cell_is_read_as_the_type_that_it_fills,
        a_doubtful_table_is_an_error_at_its_line,
        numpy_arrays_of_every_order_and_kind,
        numpy_archives,
        a_shape_must_agree_with_the_element_type,
        a_picture_never_loses_its_colour,
        only_raw_data_is_taken_as_raw,
        the_command_line_takes_every_format,
    );
}

/// A .npy file as NumPy writes it.
pub fn npy(dtype: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!(
        "{:<117}\n",
        format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}, }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

fn npz(arrays: &[(&str, Vec<u8>)], method: zip::CompressionMethod) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in arrays {
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        archive.start_file(format!("{name}.npy"), options).expect("an entry can be started");
        archive.write_all(contents).expect("memory can be written to");
    }
    archive.finish().expect("the archive can be finished").into_inner()
}

fn png(colour: png::ColorType, samples: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 2, 1);
    encoder.set_color(colour);
    encoder.write_header().and_then(|mut writer| writer.write_image_data(samples)).expect("it is a picture");
    file
}

/// Fills a buffer `m` of this type from a file, with these options, and expects these values.
fn load(name: &str, contents: impl AsRef<[u8]>, ty: &str, options: &str, expected: &str) -> Ran {
    let folder = Folder::new();
    folder.write(name, contents);
    folder.piped("run -", &format!("(memory m {ty} (file \"{name}\" {options})) (expect m {expected})"))
}

fn a_table_reads_the_same_however_it_was_saved() {
    for (name, text) in [
        ("a.csv", "1.5,-2,3.25,4e3\n"),
        ("a.csv", "\u{feff}1.5, -2\r\n3.25, 4000\r\n"),
        ("a.csv", "1.5,-2,\r3.25,4000,\r"),
        ("a.CSV", "Measured, in 2024\n\nx,y\n\"1.5\",\"-2\"\n,\n3.25,4000"),
        ("a.csv", "sep=;\nx;y\n1,5;-2\n3,25;4000\n;\n"),
        ("a.csv", "\"1,5\",-2\n\"3,25\",4000\n"),
        ("a.tsv", "left side\tright side\n1,5\t-2\n3,25\t4000\n"),
        ("a.txt", "# x y\n1.500000000000000000e+00 -2.000000000000000000e+00\n3.25e+00   4.0e+03\n"),
        ("a.txt", "1.5\n-2\n+3.25\n4000.\n"),
        ("a.dat", "1.5 \u{2212}2\n3.25 4000\n"),
        ("a", "1.5,-2,3.25,4000"),
    ] {
        let ran = load(name, text, "(array f32)", "", "1.5 -2 3.25 4000");
        assert!(ran.exit == 0, "{text:?}: {ran:?}");
    }
}

fn each_cell_is_read_as_the_type_that_it_fills() {
    // By way of f64, the first of these would round to the float beside it.
    load("a.txt", "7.038531e-26 inf -0.0 nan", "(array f32)", "", "7.038531e-26 inf -0.0 nan").says(0, &[]);
    load("a.txt", "0.1 65504", "(array f16)", "", "0.1 65504").says(0, &[]);
    load(
        "a.txt",
        "18446744073709551615 3.0e+00 0xff TRUE",
        "(array u64)",
        "",
        "18446744073709551615 3 255 1",
    )
    .says(0, &[]);
    let folder = Folder::new();
    folder.write("a.csv", "mass,id\n0.5,-1\n1.5,2\n");
    let script = "(struct P (mass f32) (id i32)) (buffer p (array P)) (data p (file \"a.csv\")) (expect p 0.5 -1 1.5 2)";
    folder.piped("run -", script).says(0, &["1 of 1"]);
}

fn a_doubtful_table_is_an_error_at_its_line() {
    for (text, ty, said) in [
        ("1,2,3\n4,x,6\n", "f32", "a.csv:2: column 2: `x` is not a number"),
        ("1,2,3\n4,,6\n", "f32", "a.csv:2: column 2: the cell is empty"),
        ("l.5,2.5\n3.5,4.5\n", "f32", "a.csv:1: column 1"),
        ("#N/A\n2.5\n", "f32", "a.csv:1: column 1"),
        ("x,y\n,2.5\n3.5,4.5\n", "f32", "a.csv:2: column 1: the cell is empty"),
        ("x,y,z\n1.5,2.5,\n3.5,4.5,\n", "f32", "a.csv:2: column 3: the cell is empty"),
        ("1,2,3\n4,5\n", "f32", "a.csv:2: this row has 2 columns"),
        ("1\n2.5\n", "u32", "a.csv:2: column 1: found `2.5`, wanted a u32"),
        ("1\n256\n", "u8", "does not fit in a u8"),
        ("1e39\n", "f32", "does not fit in an f32"),
        ("1,5\n2,5\n", "f32", "could be two numbers"),
        ("1,234\t2,500\n", "f32", "thousands separator"),
        ("1.234,5;2,5\n", "f32", "thousands separators"),
        (",a,b\n0,1.5,2.5\n", "f32", "may be an index"),
        ("0,1\n1.5,2.5\n", "f32", "the numbers of the columns"),
        ("milk and eggs\n", "u8", ":format raw"),
    ] {
        load("a.csv", text, &format!("(array {ty})"), "", "0").says(2, &[said]);
    }
    for (text, ty, options, values) in [
        ("1,5\n2,5\n", "f32", ":decimal comma", "1.5 2.5"),
        ("1,5\n2,5\n", "f32", ":decimal point", "1 5 2 5"),
        ("1,5\n2,5\n", "(vec 2 f32)", "", "1 5 2 5"),
        ("x,y\n1,5\n2,5\n", "f32", "", "1 5 2 5"),
        ("1,5\n2,5\n", "i32", "", "1 5 2 5"),
        ("0,1\n1.5,2.5\n", "f32", ":skip 1", "1.5 2.5"),
        ("0,1\n1.5,2.5\n", "f32", ":skip 0", "0 1 1.5 2.5"),
        ("AB", "u8", ":format raw", "65 66"),
    ] {
        load("a.csv", text, &format!("(array {ty})"), options, values).says(0, &["1 of 1"]);
    }
}

fn numpy_arrays_of_every_order_and_kind() {
    let fortran = npy("|u1", "True", "(2, 3, 2)", &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]);
    load("a.npy", fortran, "(array u8)", "", "(iota 12)").says(0, &["1 of 1"]);
    let big_fortran = npy(">u2", "True", "(2, 2)", &[0, 1, 0, 3, 0, 2, 1, 0]);
    load("a.npy", big_fortran, "(array u16)", "", "1 2 3 256").says(0, &["1 of 1"]);
    for ty in ["u8", "i32", "u64"] {
        load("a.npy", npy("|b1", "False", "(3,)", &[1, 0, 1]), &format!("(array {ty})"), "", "1 0 1")
            .says(0, &["1 of 1"]);
    }
    for (file, said) in [
        (npy("|b1", "False", "(1,)", &[1]), ".astype(\"f4\")"),
        (npy("<f8", "False", "(1,)", &[0; 8]), ".astype(\"f4\")"),
        (npy("<f4", "False", "(3,)", &[0; 8]), "8 bytes follow"),
        (npy("<f4", "True", "(4294967296, 4294967296, 4294967296)", &[]), "a.npy"),
        (npy("<c8", "False", "(1,)", &[0; 8]), "`c8`"),
        (b"0.5, 1.5".to_vec(), "not a .npy file"),
    ] {
        load("a.npy", file, "(array f32)", "", "0").says(2, &[said]);
    }
}

fn numpy_archives() {
    let array = |first: u8| npy("|u1", "False", "(2,)", &[first, 9]);
    for method in [zip::CompressionMethod::Stored, zip::CompressionMethod::Deflated] {
        load("a.npz", npz(&[("arr_0", array(1))], method), "(array u8)", "", "1 9").says(0, &["1 of 1"]);
        let several = npz(&[("w", array(1)), ("m", array(2))], method);
        load("a.npz", &several, "(array u8)", "", "2 9").says(0, &["1 of 1"]);
        load("a.npz", &several, "(array u8)", ":array \"w\"", "1 9").says(0, &["1 of 1"]);
        load("a.npz", &several, "(array u8)", ":array x", "0")
            .says(2, &["no array named `x`", "`w` and `m`"]);
    }
    let mut damaged = npz(&[("m", array(1))], zip::CompressionMethod::Stored);
    let place = damaged.windows(3).position(|bytes| bytes == b"\n\x01\x09").expect("the data is stored");
    damaged[place + 1] = 2;
    load("a.npz", damaged, "(array u8)", "", "2 9").says(2, &["cannot be read as a .npz file"]);

    let folder = Folder::new();
    folder.write("in/a.npz", npz(&[("w", array(1)), ("v", array(2))], zip::CompressionMethod::Stored));
    folder.write("in/s.sexp", "(buffer m (array u8)) (data m (file \"a.npz\" :array \"v\")) (expect m 2 9)");
    folder.piped("", "(open \"in/s.sexp\") (save \"moved.sexp\")").says(0, &[]);
    folder.sxir("run moved.sexp").says(0, &["1 of 1"]);
}

fn a_shape_must_agree_with_the_element_type() {
    for (shape, ty, fits) in [
        ("(24,)", "(array (vec 3 u8))", true),
        ("(8, 3)", "(array (vec 3 u8))", true),
        ("(2, 4, 3)", "(array (vec 3 u8))", true),
        ("(24, 1)", "(array (vec 3 u8))", true),
        ("(3, 8)", "(array (vec 4 u8))", true),
        ("(6, 2, 2)", "(array (vec 4 u8))", true),
        ("(3, 8)", "(array u8)", true),
        ("(4, 2, 3)", "(array (array (array u8 3) 2))", true),
        ("(6, 4)", "(array (vec 3 u8))", false),
        ("(3, 8)", "(array (vec 3 u8))", false),
        ("(2, 12)", "(array (vec 2 u8))", false),
        ("(12, 2)", "(array (vec 4 u8))", false),
        ("(3, 2, 4)", "(array (vec 3 u8))", false),
        ("(4, 3, 2)", "(array (array (array u8 3) 2))", false),
        ("(6, 4)", "(array (array u8 6) 4)", false),
    ] {
        let ran = load("a.npy", npy("|u1", "False", shape, &[5; 24]), ty, "", "(repeat 24 5)");
        assert!(
            if fits { ran.exit == 0 } else { ran.exit == 2 && ran.err.contains("its shape is") },
            "{shape} {ty}: {ran:?}"
        );
    }
    load("a.csv", "1,2,3,0\n4,5,6,0\n7,8,9,0\n", "(array (vec 3 f32))", "", "0")
        .says(2, &["its shape is (3, 4)"]);

    let folder = Folder::new();
    for (shape, exit) in [("(2, 3)", 0), ("(6,)", 0), ("(6, 1)", 0), ("(3, 2)", 2)] {
        folder.write("a.npy", npy("|u1", "False", shape, &[0; 6]));
        folder.piped("run -", "(texels t (file \"a.npy\") :size (3 2) :format r8)").says(exit, &[]);
    }
}

fn a_picture_never_loses_its_colour() {
    let folder = Folder::new();
    let script = |format: &str, values: &str| {
        format!("(texels t (file \"a.png\") :format {format}) (expect t {values})")
    };
    folder.write("a.png", png(png::ColorType::Rgb, &[255, 0, 0, 7, 0, 0]));
    folder.piped("run -", &script("r8", "255 7")).says(2, &["a colour picture", "1 channel"]);
    folder.piped("run -", &script("rg8", "255 0 7 0")).says(0, &["1 of 1"]);
    folder.write("a.png", png(png::ColorType::Rgba, &[1, 2, 3, 255, 7, 7, 7, 255]));
    folder.piped("run -", &script("rg8", "1 2 7 7")).says(2, &["a colour picture", "2 channels"]);
    folder.write("a.png", png(png::ColorType::Rgb, &[9, 9, 9, 7, 7, 7]));
    folder.piped("run -", &script("r8", "9 7")).says(0, &["1 of 1"]);
}

fn only_raw_data_is_taken_as_raw() {
    let array = npy("|u1", "False", "(1,)", &[1]);
    for (name, contents, said) in [
        ("a.bin", array.clone(), "a NumPy .npy file"),
        ("a.csv", array.clone(), "a NumPy .npy file"),
        ("a.npy", npz(&[("m", array.clone())], zip::CompressionMethod::Stored), "a NumPy .npz file"),
        ("a.dat", png(png::ColorType::Grayscale, &[1, 2]), "a PNG picture"),
        ("a.jpg", b"\xff\xd8\xff\xe0\0\x10JFIF".to_vec(), "a JPEG picture"),
        ("a.h5", b"\x89HDF\r\n\x1a\n".to_vec(), "an HDF5 file"),
        ("a.bin", b"1.5,2.5,3.5,4.5\n".to_vec(), "numbers written as text"),
    ] {
        load(name, &contents, "(array u8)", "", "0").says(2, &[said]);
        load(name, &contents, "(array u8)", ":format raw", &format!(":at 0 {}", contents[0]))
            .says(0, &["1 of 1"]);
    }
    load("a.bin", array, "(array u8)", ":format npy", "1").says(0, &["1 of 1"]);
    // Raw data may happen to be printable, or to start as some format does.
    for bytes in [&b"1234"[..], b"AAAA", b"BM\0\0", b"\xff\xd8\xff\xff", b"1 2\0"] {
        load("a.f32", bytes, "(array u8)", "", &format!(":at 0 {}", bytes[0])).says(0, &["1 of 1"]);
    }
}

fn the_command_line_takes_every_format() {
    let folder = Folder::new();
    folder.write("k.sexp", "(buffer y (array u8)) (kernel main :workgroup 2 (store y (local-index) (* 2 (load y (local-index)))))");
    let array = |values: &[u8]| npy("|u1", "False", "(2,)", values);
    let archive =
        |values| npz(&[("x", array(&[0, 0])), ("y", array(values))], zip::CompressionMethod::Stored);
    for (ending, input, output, wrong) in [
        ("csv", b"3,4".to_vec(), b"6,8".to_vec(), b"6,9".to_vec()),
        ("out", b"3\n4\n".to_vec(), b"6\n8\n".to_vec(), b"6\n9\n".to_vec()),
        ("npz", archive(&[3, 4]), archive(&[6, 8]), archive(&[6, 9])),
    ] {
        folder.write(&format!("in.{ending}"), input);
        folder.sxir(&format!("run k.sexp --data y=in.{ending}")).says(0, &["(6 8)"]);
        for (dump, exit) in [(output, 0), (wrong, 1)] {
            folder.write(&format!("dump.{ending}"), dump);
            folder
                .sxir(&format!("check k.sexp --data y=3,4 --against y=dump.{ending}"))
                .says(exit, &["a dump of `y`"]);
        }
    }
}
