"""The options that define a hunt, in the sections of `--help`."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import click

from hepad.cli import options

_COMMON = "Options"
_SEARCH = "The search"
_JETS = "Jets"
_RUN = "The run"
_SECTIONS = (_COMMON, _SEARCH, _JETS, _RUN)

type Decorator = Callable[[Any], Any]


class _SectionOption(click.Option):
    def __init__(self, *declarations: Any, section: str, **attributes: Any) -> None:
        super().__init__(*declarations, **attributes)
        self.section = section


class SectionedCommand(click.Command):
    """A command whose help lists its options by section, the most common ones first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the options of each section to `formatter`."""
        parameters = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        for index, members in groupby(sorted(parameters, key=_get_section_index), _get_section_index):
            records = [record for option in members if (record := option.get_help_record(ctx))]
            with formatter.section(_SECTIONS[index]):
                formatter.write_dl(records)


def _get_section_index(option: click.Option) -> int:
    return _SECTIONS.index(option.section) if isinstance(option, _SectionOption) else 0


def _make_option(section: str, *declarations: str, **attributes: Any) -> Decorator:
    return click.option(*declarations, cls=_SectionOption, section=section, **attributes)


mass = click.option(
    "--mass",
    multiple=True,
    metavar="[NAME=]EXPRESSION",
    help="Search this column of any table, or arithmetic on columns, not the jets' mass; may repeat.",
)
features = click.option(
    "--feature",
    "features",
    multiple=True,
    metavar="COLUMN",
    help="A column or glob to select on; may repeat.",
)
objects = click.option(
    "--objects",
    is_flag=True,
    default=None,
    help="Search the masses of the leptons, photons, jets and missing momentum in the input.",
)
config = click.option(
    "--config", type=options.PATH, help="A YAML file: the config's hunt settings, and those of one data set."
)

_COMMON_OPTIONS = (
    mass,
    click.option("--resolution", type=float, help="Sigma over mass of a narrow peak; it sets the bin width."),
    features,
    objects,
    click.option("--select", metavar="EXPRESSION", help='Keep the events that pass, as in "Q1 != Q2".'),
    config,
)
_SEARCH_OPTIONS = (
    _make_option(
        _SEARCH,
        "--method",
        "methods",
        multiple=True,
        metavar="NAME",
        help="Run this method rather than the default ones; may repeat.",
    ),
    _make_option(
        _SEARCH,
        "--score",
        "scores",
        multiple=True,
        metavar="COLUMN",
        help="Add a method that cuts on this; may repeat.",
    ),
    _make_option(
        _SEARCH,
        "--decorrelate",
        multiple=True,
        metavar="COLUMN",
        help="Remove the features' trend in this, such as pT or pile-up; may repeat.",
    ),
    _make_option(
        _SEARCH,
        "--mass-unit",
        type=click.Choice(["MeV", "GeV", "TeV"]),
        help="The unit of --mass; with it, a known particle at a peak's mass is named.",
    ),
    _make_option(
        _SEARCH,
        "--range",
        nargs=2,
        type=float,
        metavar="LOW HIGH",
        help="The masses to search; else found from the data.",
    ),
    _make_option(
        _SEARCH,
        "--mask",
        "masks",
        nargs=2,
        multiple=True,
        type=float,
        metavar="LOW HIGH",
        help="Leave these masses out.",
    ),
    _make_option(
        _SEARCH, "--era", metavar="COLUMN", help="Fit a background for each value of this, such as a year."
    ),
    _make_option(
        _SEARCH,
        "--reference",
        multiple=True,
        type=options.INPUT,
        help="A background sample to compare with.",
    ),
    _make_option(
        _SEARCH,
        "--frozen",
        type=options.PATH,
        help="Apply the models in this directory (DIR/models of another hunt).",
    ),
)
_JET_OPTIONS = (
    _make_option(
        _JETS, "--trigger-pt", type=float, help="An event needs a jet above this pT, in GeV (1200)."
    ),
    _make_option(_JETS, "--radius", type=float, help="The anti-kT radius (1.0), or that of a jet table."),
    _make_option(
        _JETS, "--groomed-mass", metavar="FEATURE", help="The groomed mass of a jet table, such as msoftdrop."
    ),
    _make_option(
        _JETS,
        "--embedding/--no-embedding",
        default=None,
        help="Whether to compute each jet's embedding (yes).",
    ),
)
_RUN_OPTIONS = (
    _make_option(
        _RUN,
        "--simulated",
        is_flag=True,
        default=None,
        help="Say on every page that the events are simulated.",
    ),
    _make_option(_RUN, "--seed", type=int, help="Seeds everything random (0)."),
    _make_option(_RUN, "--cores", **options.CORE_COUNT),
)


def add_jet_options[Command: Callable[..., None]](command: Command) -> Command:
    """Return `command` with the options that define the jets."""
    return _add_options(command, _JET_OPTIONS)


def add_hunt_options[Command: Callable[..., None]](command: Command) -> Command:
    """Return `command` with all options that define a hunt."""
    return _add_options(command, (*_COMMON_OPTIONS, *_SEARCH_OPTIONS, *_JET_OPTIONS, *_RUN_OPTIONS))


def _add_options[Command: Callable[..., None]](
    command: Command, decorators: tuple[Decorator, ...]
) -> Command:
    for add_option in reversed(decorators):
        command = add_option(command)
    return command
