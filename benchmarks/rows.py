"""The tables of `docs/results.md`: their columns, their runs, and the papers' metrics."""

from typing import NamedTuple


class Column(NamedTuple):
    """A metric: its key path in `metrics.json`, a scale factor, and its number of decimals."""

    title: str
    keys: str
    factor: float = 100
    decimals: int = 1


class Row(NamedTuple):
    """A run: its flagfile under `configs/`, and the published metrics."""

    title: str
    flagfile: str
    published: tuple[float | None, ...] = ()

    @property
    def run_name(self) -> str:
        """The run directory's name, so that tables share a run."""
        return self.flagfile.removesuffix(".cfg").replace("/", "-")


class Table(NamedTuple):
    columns: list[Column]
    rows: list[Row]


def _build_mean_rank_column(title: str, setting: str, decimals: int = 0) -> Column:
    return Column(title, f"test {setting} mr", 1, decimals)


def _build_entity_columns(prefix: str = "") -> list[Column]:
    return [
        _build_mean_rank_column("Raw MR", f"{prefix} raw"),
        _build_mean_rank_column("MR", f"{prefix} filtered"),
        Column("Raw Hits@10", f"test {prefix} raw hits@10"),
        Column("Hits@10", f"test {prefix} filtered hits@10"),
    ]


_RELATIONS = [
    _build_mean_rank_column("Raw MR", "relation raw", 2),
    _build_mean_rank_column("MR", "relation filtered", 2),
    Column("Raw Hits@1", "test relation raw hits@1"),
    Column("Hits@1", "test relation filtered hits@1"),
]
_ACCURACY = Column("Triple classification", "test triple_classification accuracy")
_MAP = Column("MAP", "entity_classification map_per_entity")
_LONG_TAIL = [
    Column(f"{title} {bucket}", f"test breakdowns frequency {bucket} {keys}")
    for title, keys in (("Hits@10", "filtered hits@10"), ("Relation Hits@1", "relation hits@1"))
    for bucket in ("<=10", "<=100", "<=1000", "all")
]

# Each model's flagfiles: the paper's recipe, then the tuned one.
_TKRL_MODELS = {
    "TransE": ("paper_transe", "transe"),
    "TransE+STC": ("paper_transe_stc", "transe_stc"),
    "TransR": ("paper_transr", "transr"),
    "TransR+STC": ("paper_transr_stc", "transr_stc"),
    "RHE": ("paper_tkrl_rhe", "tkrl_rhe"),
    "WHE": ("paper_tkrl_whe", "tkrl_whe"),
    "RHE+STC": ("paper_tkrl_rhe_stc", "tkrl_rhe_stc"),
    "WHE+STC": ("paper_tkrl_whe_stc", "tkrl"),
}
_KEC_MODELS = {
    "TransE": ("paper_kec_transe", "kec_transe"),
    "TransH": ("paper_transh", "transh"),
    "SSP": ("paper_ssp", "ssp"),
    "KEC": ("paper_kec", "kec"),
    "KEC(Con.)": ("paper_kec_con", "kec_con"),
}

# The baselines' flagfiles, and their metrics in TKRL's Table 2 or KEC's Table 1.
_BASELINES = [
    ("RESCAL", "rescal", (828, 683, 28.4, 44.1)),
    ("SE", "se", (273, 162, 28.8, 39.8)),
    ("SME (linear)", "sme_linear", (274, 154, 30.7, 40.8)),
    ("SME (bilinear)", "sme_bilinear", (284, 158, 31.3, 41.3)),
    ("LFM", "lfm", (283, 164, 26.0, 33.1)),
    ("DKRL (CBOW)", "dkrl_cbow", (236, 151, 38.3, 51.8)),
    ("DKRL (CNN)", "dkrl", (200, 113, 44.3, 57.6)),
    ("DKRL (CNN) + TransE", "dkrl_transe", (181, 91, 49.6, 67.4)),
    ("Jointly (A-LSTM)", "jointly", (167, 73, 52.9, 75.5)),
]


def _build_rows(
    models: dict[str, tuple[str, str]], path: str, published: dict[str, tuple]
) -> list[Row]:
    return [
        Row(f"{name}, {recipe_name}", f"{path.format(models[name][index])}.cfg", metrics)
        for index, recipe_name in enumerate(("paper", "tuned"))
        for name, metrics in published.items()
    ]


TABLES = {
    "tkrl_entities": Table(
        [*_build_entity_columns(), _ACCURACY],
        _build_rows(
            _TKRL_MODELS,
            "fb15k/{}",
            {
                "TransE": (238, 143, 46.4, 62.1, 85.7),
                "TransE+STC": (),
                "TransR": (199, 77, 47.2, 67.2, 86.4),
                "RHE": (184, 68, 49.2, 69.4, 86.9),
                "WHE": (186, 68, 49.2, 69.6, 87.1),
                "RHE+STC": (202, 89, 50.4, 73.1, 88.4),
                "WHE+STC": (202, 87, 50.3, 73.4, 88.5),
            },
        ),
    ),
    "tkrl_relations": Table(
        _RELATIONS,
        _build_rows(
            _TKRL_MODELS,
            "fb15k/{}",
            {
                "TransE": (2.79, 2.43, 68.4, 87.2),
                "TransR": (2.49, 2.09, 70.2, 91.6),
                "RHE": (2.12, 1.73, 71.1, 92.8),
                "WHE": (2.22, 1.83, 70.8, 92.5),
                "RHE+STC": (2.38, 1.97, 68.7, 90.7),
                "WHE+STC": (2.47, 2.07, 68.3, 90.6),
            },
        ),
    ),
    "tkrl_tce": Table(
        _build_entity_columns("tce"),
        _build_rows(
            _TKRL_MODELS,
            "fb15k/{}",
            {
                "TransE": (212, 116, 46.9, 63.4),
                "TransR": (182, 60, 47.9, 68.6),
                "TransE+STC": (203, 104, 49.8, 69.9),
                "TransR+STC": (185, 63, 48.5, 71.7),
                "RHE+STC": (169, 56, 51.4, 75.4),
                "WHE+STC": (170, 55, 51.3, 75.6),
            },
        ),
    ),
    "tkrl_long_tail": Table(
        _LONG_TAIL,
        _build_rows(
            _TKRL_MODELS,
            "fb15k_plus/{}",
            {
                "TransE": (28.0, 49.9, 66.1, 61.9, 13.2, 45.7, 70.9, 80.4),
                "TransR": (32.4, 54.5, 69.1, 67.2, 17.0, 50.5, 75.4, 88.8),
                "WHE": (38.1, 57.9, 71.6, 69.2, 21.5, 54.3, 77.8, 89.7),
            },
        ),
    ),
    "kec_fb15k": Table(
        [*_build_entity_columns(), _MAP],
        _build_rows(
            _KEC_MODELS,
            "fb15k/{}",
            {
                "TransE": (243, 125, 34.9, 47.1, 87.8),
                "TransH": (212, 87, 45.7, 64.4, 88.2),
                "SSP": (188, 85, 53.5, 77.1, 94.4),
                "KEC": (180, 81, 53.9, 77.3, 94.8),
                "KEC(Con.)": (165, 71, 53.9, 78.5, 95.0),
            },
        ),
    ),
    "baselines": Table(
        _build_entity_columns(),
        [Row(title, f"fb15k/paper_{name}.cfg", metrics) for title, name, metrics in _BASELINES],
    ),
    "ssp_code": Table(
        [
            Column("Hits@10", "test filtered hits@10"),
            Column("Raw Hits@10, tails", "test tail raw hits@10"),
            Column("Hits@10, tails", "test tail filtered hits@10"),
            _build_mean_rank_column("MR, tails", "tail filtered"),
        ],
        [
            Row("TransE", "fb15k/code_transe.cfg"),
            Row("SSP", "fb15k/code_ssp.cfg", (77.1, 53.5, 77.1, 85)),
            Row("KEC", "fb15k/code_kec.cfg", (77.3, 53.9, 77.3, 81)),
        ],
    ),
    "kec_wn18": Table(
        _build_entity_columns(),
        _build_rows(
            _KEC_MODELS,
            "wn18/{}",
            {
                "TransE": (263, 251, 75.4, 89.2),
                "TransH": (318, 303, 75.4, 86.7),
                "SSP": (168, 156, 81.2, 93.2),
                "KEC": (165, 154, 81.5, 93.8),
                "KEC(Con.)": (158, 143, 82.8, 94.3),
            },
        ),
    ),
    "kec_fb15k_filtered": Table(
        _build_entity_columns(),
        _build_rows(
            _KEC_MODELS,
            "fb15k/{}_filt",
            {
                "SSP": (173, 78, 56.1, 76.5),
                "KEC": (161, 75, 56.5, 77.5),
                "KEC(Con.)": (126, 50, 60.6, 80.0),
            },
        ),
    ),
    "kec_wn18_filtered": Table(
        _build_entity_columns(),
        _build_rows(
            _KEC_MODELS,
            "wn18/{}_filt",
            {
                "SSP": (170, 156, 81.2, 93.2),
                "KEC": (162, 154, 85.7, 95.5),
                "KEC(Con.)": (134, 121, 87.8, 95.6),
            },
        ),
    ),
    "kec_relations": Table(
        _RELATIONS,
        _build_rows(
            _KEC_MODELS,
            "fb15k/{}",
            {
                "TransE": (2.91, 2.53, 69.5, 90.2),
                "TransH": (8.25, 7.91, 60.3, 72.5),
                "SSP": (1.87, 1.47, 70.0, 90.9),
                "KEC": (1.82, 1.51, 74.3, 88.9),
                "KEC(Con.)": (1.35, 1.02, 78.8, 90.9),
            },
        ),
    ),
}
