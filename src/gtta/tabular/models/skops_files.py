"""Reads a skops file, if all that it names can only compute.

A file may have a pipeline call anything that it names, so whole libraries cannot be trusted.
"""

from pkgutil import resolve_name

from gtta.core.errors import require, some

_NAMES = {
    *("collections.OrderedDict", "collections.defaultdict", "numpy.dtype"),
    *("lightgbm.basic.Booster", "xgboost.core.Booster", "sklearn.utils._bunch.Bunch"),
    "scipy._lib.array_api_compat.numpy._aliases.asarray",  # which a spline holds
}
_CLASSES_OF = (
    *("sklearn.", "lightgbm.sklearn.", "xgboost.sklearn.", "scipy.interpolate.", "scipy.sparse."),
)
_FUNCTIONS_OF = ("sklearn.feature_selection.", "sklearn.metrics.")
_TOOLS = {"tests", "conftest", "datasets", "externals", "utils", "_build_utils", "_plot"}


def read_skops(path: str) -> object:
    skops = require("skops.io", "skops")
    unknown = skops.get_untrusted_types(file=path)
    if foreign := [name for name in unknown if not _only_computes(name)]:
        raise PermissionError(
            f"{path} holds {some(foreign)}, which could run code. If you trust the file, load it "
            "with skops.io.load in a module of your own, and name that as module:attribute."
        )
    return skops.load(path, trusted=unknown)


def _only_computes(name: str) -> bool:
    if name.startswith("_loss.Cy"):  # older releases of scikit-learn name their losses so
        return True
    if name in _NAMES or not name.startswith(_CLASSES_OF) or _TOOLS & set(name.split(".")):
        return name in _NAMES
    found = resolve_name(name)
    is_its_own = getattr(found, "__module__", None) == name.rpartition(".")[0]  # and not imported
    return is_its_own and (isinstance(found, type) or name.startswith(_FUNCTIONS_OF))
