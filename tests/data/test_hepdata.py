import re
from itertools import pairwise

import numpy as np
import pytest
import yaml

from hepad.core.errors import InputError
from hepad.data.spectra import read_spectrum

EDGES = [1100.0, 1200.0, 1300.0, 1450.0]
COUNTS, FIT, SIGNAL = [90, 41, 7], [88.5, 43.25, 6.0], [0.5, 3.0, 0.25]


def make_variable(name, values, qualifier=None, units=None, errors=None):
    qualifiers = [{"name": "SQRT(S)", "units": "GeV", "value": 13000}]
    return {
        "header": {"name": name} | ({"units": units} if units else {}),
        "qualifiers": qualifiers + ([{"name": "Sample", "value": qualifier}] if qualifier else []),
        "values": [
            {"value": value, "errors": [{"symerror": error, "label": "sys"}]}
            for value, error in zip(values, errors or ["5%"] * len(values), strict=True)
        ],
    }


def write_yaml(path, variables, edges, unit, axis_name):
    bins = [{"low": low, "high": high} for low, high in pairwise(edges)]
    axis = {"header": {"name": axis_name, "units": unit}, "values": bins}
    path.write_text(yaml.safe_dump({"independent_variables": [axis], "dependent_variables": variables}))


def write_csv(path, variables, edges, unit, axis_name):
    """One block for each variable, as hepdata-converter writes them."""
    lines = ["#: name: Table 1", '#: description: Data, a fit, "signal, and low and high tails', "continued"]
    axis = f"{axis_name} [{unit}]" if unit else axis_name
    for variable in variables:
        header = variable["header"]
        name = header["name"] + (f" [{header['units']}]" if "units" in header else "")
        lines += [f"#: {qualifier['name']},,,{qualifier['value']}" for qualifier in variable["qualifiers"]]
        lines.append(f'{axis},{axis} LOW,{axis} HIGH,{name},"sys,total +","sys,total -"')
        for low, high, entry in zip(edges, edges[1:], variable["values"], strict=False):
            error = entry["errors"][0]["symerror"]
            lines.append(f"{(low + high) / 2},{low},{high},{entry['value']},{error},-{error}")
        lines.append("")
    path.write_text("\n".join(lines))


@pytest.fixture(params=[("csv", write_csv), ("yaml", write_yaml)], ids=["csv", "yaml"])
def read_table(request, tmp_path):
    suffix, write = request.param

    def write_and_read(*variables, selectors="", edges=EDGES, unit="GeV", axis_name="$m_{jj}$"):
        write(path := tmp_path / f"Table 1.{suffix}", list(variables), edges, unit, axis_name)
        return read_spectrum(f"{path}{selectors}")

    return write_and_read


def to_lists(spectrum):
    expected = None if spectrum.expected is None else spectrum.expected.tolist()
    return spectrum.edges.tolist(), spectrum.observed.tolist(), expected


def test_a_single_variable_is_the_data(read_table):
    assert to_lists(read_table(make_variable("Events", COUNTS))) == (EDGES, COUNTS, None)


def test_qualifiers_identify_the_variables_in_any_order(read_table):
    samples = {"Background fit": FIT, "Signal + background fit": SIGNAL, "Observed": COUNTS}
    variables = [make_variable("Events", values, sample) for sample, values in samples.items()]
    assert to_lists(read_table(*variables)) == (EDGES, COUNTS, FIT)


def test_headers_identify_the_variables(read_table):
    variables = make_variable("Data", COUNTS, units="Events / bin"), make_variable("SM prediction", FIT)
    assert to_lists(read_table(*variables)) == (EDGES, COUNTS, FIT)


@pytest.mark.parametrize(
    "names",
    [
        ("Data", "QCD background", "Top background"),
        ("Data", "QCD background", "ttbar"),
        ("Data barrel", "Fit", "Data endcap"),
        ("Events", "Fit", "Signal"),
        ("Data", "S+B fit", "Signal"),
        ("Data", "Expected Z'", "Pull"),
        ("Data", "Fit in the control region", "Fit in the signal region"),
    ],
)
def test_ambiguous_variables_are_listed_and_can_be_selected(read_table, names):
    variables = list(map(make_variable, names, (COUNTS, FIT, SIGNAL), strict=True))
    listing = f"FILE:DATA,BACKGROUND, from 1 = {names[0]}, 2 = {re.escape(names[1])}, 3 = {names[2]}$"
    with pytest.raises(InputError, match=f"do not identify the data and the background; .*{listing}"):
        read_table(*variables)
    assert to_lists(read_table(*variables, selectors=":1,2")) == (EDGES, COUNTS, FIT)
    assert to_lists(read_table(*variables, selectors=f":{names[0].upper()}")) == (EDGES, COUNTS, None)


@pytest.mark.parametrize(
    ("selectors", "cause"),
    [
        (":events", "'events' matches 2 dependent variables"),
        (":3", "'3' matches 0"),
        (":0", "'0' matches 0"),
        (":1,1", "two different ones"),
        (":fit", "observed is 88.5, but must be a whole number"),
    ],
)
def test_bad_selectors(read_table, selectors, cause):
    variables = make_variable("Events", COUNTS, "Data"), make_variable("Events", FIT, "Fit")
    with pytest.raises(InputError, match=cause):
        read_table(*variables, selectors=selectors)


@pytest.mark.parametrize(
    ("name", "units", "cause"),
    [
        (r"$d\sigma/dm_{jj}$", "pb/TeV", "cross section"),
        ("D(SIG)/DM", "FB/GEV", "cross section"),
        ("Observed", "fb", "cross section"),
        ("Cross section", None, "cross section"),
        ("Events / GeV", None, "density"),
        ("Events", "1/TeV", "density"),
        ("Events", "GeV\N{SUPERSCRIPT MINUS}\N{SUPERSCRIPT ONE}", "density"),
        ("Events", r"$\mathrm{GeV}^{-1}$", "density"),
        ("Events / 100 GeV", None, "density"),  # the last bin is wider
        ("dN/dm", None, "density"),
    ],
)
def test_cross_sections_and_densities_are_rejected_even_as_integers(read_table, name, units, cause):
    with pytest.raises(InputError, match=f"is a {cause}, but a Poisson test needs event counts"):
        read_table(make_variable(name, COUNTS, units=units))


def test_a_background_that_is_a_density_is_rejected(read_table):
    with pytest.raises(InputError, match=r"Fit \[1/GeV\] is a density"):
        read_table(make_variable("Data", COUNTS), make_variable("Fit", FIT, units="1/GeV"))


@pytest.mark.parametrize("name", ["Events / 100 GeV", "Events / (0.1 TeV)", "Events in 139 fb$^{-1}$"])
def test_events_per_bin_width_are_counts(read_table, name):
    assert read_table(make_variable(name, COUNTS[:2]), edges=EDGES[:3]).observed.tolist() == COUNTS[:2]


def test_edges_in_tev_are_converted_to_gev(read_table):
    spectrum = read_table(make_variable("Events", COUNTS), edges=[1.1, 1.2, 1.3, 1.45], unit="TeV")
    assert spectrum.edges.tolist() == EDGES


@pytest.mark.parametrize(
    ("axis_name", "unit", "scale"),
    [
        ("m_jj at sqrt(s) = 13 TeV", "GeV", 1),
        ("m_jj at sqrt(s) = 13 TeV", None, 1),
        ("M in GeV at 13.6TeV", None, 1),
        ("m_jj for pT > 500 GeV", "TeV", 1000),
        ("M IN TEV for pT > 500 GeV", None, 1000),
    ],
)
def test_an_energy_in_the_axis_name_is_not_its_unit(read_table, axis_name, unit, scale):
    spectrum = read_table(make_variable("Events", COUNTS), axis_name=axis_name, unit=unit)
    assert spectrum.edges.tolist() == [scale * edge for edge in EDGES]


@pytest.mark.parametrize("regions", [("Signal region", "Control region"), ("signal-enriched", "sideband")])
def test_the_data_of_two_regions_must_be_chosen(read_table, regions):
    variables = make_variable("Data", COUNTS, regions[0]), make_variable("Data", [7, 8, 9], regions[1])
    with pytest.raises(InputError, match=f"from 1 = Data {regions[0]}, 2 = Data {regions[1]}$"):
        read_table(*variables)


def test_the_inferred_roles_are_logged(read_table, caplog):
    variables = make_variable("Observed in SR", COUNTS), make_variable("B-only fit in SR", FIT)
    assert to_lists(read_table(*variables)) == (EDGES, COUNTS, FIT)
    assert "'Observed in SR' as the data and 'B-only fit in SR' as the background" in caplog.text


def test_a_density_whose_errors_are_poisson_holds_counts(read_table, caplog):
    errors = np.sqrt(COUNTS).round(2)
    spectrum = read_table(make_variable("DN/DM", COUNTS, units="GEV**-1", errors=errors.tolist()))
    assert spectrum.observed.tolist() == COUNTS
    assert "as event counts" in caplog.text
    with pytest.raises(InputError, match="is a density"):
        read_table(make_variable("DN/DM", COUNTS, errors=(errors / np.sqrt(np.diff(EDGES))).tolist()))


def test_missing_values_are_dropped_only_at_the_ends(read_table, caplog):
    spectrum = read_table(make_variable("Data", [90, 41, "-"]), make_variable("Fit", ["-", 43.25, 6]))
    assert to_lists(spectrum) == (EDGES[1:3], [41], [43.25])
    assert "using only the bins from 1200 to 1300" in caplog.text
    with pytest.raises(InputError, match=r"(line 7|bin 2): the value is '-'"):
        read_table(make_variable("Data", [90, "-", 7]))


def test_a_truncated_variable_is_rejected(read_table):
    with pytest.raises(InputError, match=r"2 and 3 rows|2 values, but there are 3 bins"):
        read_table(make_variable("Data", COUNTS), make_variable("Fit", FIT[:2]))


@pytest.mark.parametrize(
    "text",
    [
        "#: Sample,,,Data,,,Fit\nM,M LOW,M HIGH,N,stat +,stat -,N\n1.5,1,2,9,3,-3,8.5\n",
        "Fit,M HIGH,M,Data,M LOW\n8.5,2,1.5,9,1\n",
        "centre,M LOW,M HIGH,Data,Fit\n1.5,1,2,9,8.5\n",
        "#: description: a, b, c, signal,\nM,M LOW,M HIGH,Data,Fit\n1.5,1,2,9,8.5\n",
        "M IN GEV LOW,M IN GEV HIGH,Data,Fit\n1,2,9,8.5\n",
        "#: Sample;;;Data\r\nM;M LOW;M HIGH;N\r\n1,5;1;2;9\r\n;;;\r\n#: Sample;;;Fit\r\nM;M LOW;M HIGH;N\r\n"
        "1,5;1;2;8,5\r\n",
        "#: name: Table 1\nlow,high [GeV],observed,expected,expected low,expected high\n1,2,9,8.5,8,9\n",
    ],
    ids=[
        "side by side",
        "reordered",
        "renamed centre",
        "commas in the description",
        "no bin centre",
        "saved by a spreadsheet",
        "a plain table",
    ],
)
def test_other_csv_layouts(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    assert to_lists(read_spectrum(tmp_path / "table.csv")) == ([1, 2], [9], [8.5])


@pytest.mark.parametrize(
    ("source", "text", "cause"),
    [
        ("x.csv", "M,M LOW,M HIGH,Y,Y LOW,Y HIGH,N\n1,0,2,1,0,2,5", "one independent variable; found M, Y"),
        ("x.csv", "#: name: Table 1\nM [GeV],Events\n1,5", "HEPData's LOW and HIGH bin edges"),
        ("x.csv", "M,M LOW,M HIGH,N\n1,0,2", "line 2: wrong column count"),
        ("x.csv:2", "low,high,observed\n1,2,3", "not a HEPData table"),
        ("submission.yaml", "comment: x\n---\nname: Table 1\ndata_file: t.yaml", "file of one HEPData table"),
        ("x.yaml", "dependent_variables: []", "independent_variables: Field required"),
        ("x.yaml", "a: [", "not readable as HEPData YAML"),
        (
            "x.yaml",
            "independent_variables: [{header: {name: M}, values: [{value: 1}]}]\ndependent_variables: []",
            "M is not binned",
        ),
    ],
)
def test_tables_that_are_not_spectra(tmp_path, source, text, cause):
    (tmp_path / source.partition(":")[0]).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_spectrum(tmp_path / source)


def test_an_export_equals_its_plain_table(shared):
    export, control = (
        read_spectrum(shared.parent / "cases" / "spectra" / f"hepdata_{name}.csv")
        for name in ("export", "control")
    )
    assert to_lists(export) == to_lists(control)
    assert export.observed.dtype == np.int64
