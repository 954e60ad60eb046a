"""Rules about the package's structure, checked on its syntax trees."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# For each package, its children from the lowest layer to the highest.
LAYERS = {
    "skinrbdl": [
        ["_preprocessing"],
        ["_core"],
        ["_storage"],
        ["_estimators"],
        ["metrics", "plotting", "model_selection"],
    ],
    "skinrbdl._core": [
        ["utils"],
        ["networks", "likelihoods"],
        ["training"],
        ["calibration"],
        ["posteriors"],
        ["terms"],
        ["model"],
        ["conditioning"],
        ["update", "tasks"],
        ["fit"],
    ],
}
# The callables whose first argument is a seed.
SEEDED_CALLABLES = {
    "default_rng",
    "RandomState",
    "PCG64",
    "SeedSequence",
    "TensorGenerator",
    "create_stable_stream",
    "check_random_state",
    "manual_seed",
    "seed",
}
SEED_KEYWORDS = {"random_state", "seed", "rng"}


def parse_sources():
    """Map each file's dotted name, such as ``skinrbdl._core.__init__``, to its syntax tree."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in sorted((ROOT / "skinrbdl").rglob("*.py"))
    }


TREES = parse_sources()


def is_within(name, package):
    return name == package or name.startswith(f"{package}.")


def get_child_name(name, package):
    """Return the child of ``package`` that contains ``name``, or None if it is outside."""
    if not name.startswith(f"{package}."):
        return None
    return name.removeprefix(f"{package}.").partition(".")[0]


def iter_imports(module, tree):
    """Yield the absolute name of everything that ``module`` imports, in functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{source}.{alias.name}" for alias in node.names)


def find_upward_imports(trees, package):
    """List the imports of a higher layer, or of a name in the package's own ``__init__``."""
    ranks = {child: rank for rank, layer in enumerate(LAYERS[package]) for child in layer}
    violations = []
    for module, tree in trees.items():
        importer = get_child_name(module, package)
        if importer not in ranks:
            continue
        for name in iter_imports(module, tree):
            imported_rank = ranks.get(get_child_name(name, package), len(ranks))
            if is_within(name, package) and imported_rank > ranks[importer]:
                violations.append(f"{module} imports {name}")
    return violations


def iter_calls(tree):
    """Yield each call, with the last component of the callable's name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            yield ast.unparse(node.func).rpartition(".")[2], node


def is_constant_seed(node):
    """Return whether ``node`` is built from integer literals and upper-case names alone."""
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int)
    if isinstance(node, ast.Name):
        return node.id.isupper()
    if isinstance(node, ast.BinOp):
        return is_constant_seed(node.left) and is_constant_seed(node.right)
    return isinstance(node, ast.List | ast.Tuple) and all(map(is_constant_seed, node.elts))


def find_constant_seeds(tree):
    violations = []
    for name, call in iter_calls(tree):
        seeds = [keyword.value for keyword in call.keywords if keyword.arg in SEED_KEYWORDS]
        if name in SEEDED_CALLABLES:
            seeds += call.args[:1]
        if any(map(is_constant_seed, seeds)):
            violations.append(f"line {call.lineno}: {ast.unparse(call)}")
    return violations


def find_likelihood_classes():
    """Return the names of ``Likelihood`` and of all its subclasses."""
    nodes = [node for tree in TREES.values() for node in ast.walk(tree)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    names = set()
    descendants = {"Likelihood"}
    while descendants:
        names |= descendants
        descendants = {
            node.name for node in classes if descendants & set(map(ast.unparse, node.bases))
        }
    return names


LIKELIHOOD_CLASSES = find_likelihood_classes()


def find_likelihood_casts(tree):
    """List the casts that name a likelihood class, or whose value is a likelihood."""
    violations = []
    for name, call in iter_calls(tree):
        if name != "cast":
            continue
        type_source, value_source = map(ast.unparse, call.args)
        names_likelihood = any(class_name in type_source for class_name in LIKELIHOOD_CLASSES)
        if names_likelihood or value_source.endswith("likelihood"):
            violations.append(f"line {call.lineno}: {ast.unparse(call)}")
    return violations


@pytest.mark.parametrize("package", LAYERS)
def test_every_module_is_assigned_to_layer(package):
    children = {get_child_name(module, package) for module in TREES} - {None, "__init__"}
    assert children == {child for layer in LAYERS[package] for child in layer}


@pytest.mark.parametrize("package", LAYERS)
def test_no_module_imports_higher_layer(package):
    assert find_upward_imports(TREES, package) == []


def test_preprocessing_does_not_import_torch():
    violations = [
        f"{module} imports {name}"
        for module, tree in TREES.items()
        if is_within(module, "skinrbdl._preprocessing")
        for name in iter_imports(module, tree)
        if is_within(name, "torch")
    ]
    assert violations == []


def test_no_generator_has_constant_seed_outside_storage():
    # Migrations must repeat the draws that earlier formats made from a constant seed.
    violations = [
        f"{module}, {violation}"
        for module, tree in TREES.items()
        if not is_within(module, "skinrbdl._storage")
        for violation in find_constant_seeds(tree)
    ]
    assert violations == []


def test_no_likelihood_is_cast():
    violations = [
        f"{module}, {violation}"
        for module, tree in TREES.items()
        for violation in find_likelihood_casts(tree)
    ]
    assert violations == []


@pytest.mark.parametrize(
    ("source", "is_violation"),
    [
        ("from ..model import Model", True),
        ("from .. import fit", True),
        ("def load():\n    import skinrbdl._core.update", True),
        ("from ..._storage.serialization import save", True),
        ("from skinrbdl import SFRRegressor", True),
        ("from ..posteriors.sfr import SFRPosterior", False),
        ("from ..._preprocessing import statistics", False),
        ("from .base import Inputs", False),
    ],
)
def test_upward_import_is_detected(source, is_violation):
    trees = {"skinrbdl._core.terms.levels": ast.parse(source)}
    assert any(find_upward_imports(trees, package) for package in LAYERS) == is_violation


@pytest.mark.parametrize(
    ("source", "is_violation"),
    [
        ("np.random.default_rng(0)", True),
        ("np.random.RandomState(seed=2**8)", True),
        ("TensorGenerator([_SEED, 1], device)", True),
        ("GaussianMixture(2, random_state=0)", True),
        ("TensorGenerator([seed, 1], device)", False),
        ("KFold(5, random_state=None)", False),
        ("def sample(random_state=0):\n    '>>> fit(random_state=0)'", False),
    ],
)
def test_constant_seed_is_detected(source, is_violation):
    assert bool(find_constant_seeds(ast.parse(source))) == is_violation


@pytest.mark.parametrize(
    ("source", "is_violation"),
    [
        ("cast(TransformedT, value)", True),
        ("typing.cast('Categorical', value)", True),
        ("cast(Any, model.likelihood)", True),
        ("cast(ClassTargets, encoder.targets)", False),
    ],
)
def test_likelihood_cast_is_detected(source, is_violation):
    assert bool(find_likelihood_casts(ast.parse(source))) == is_violation
