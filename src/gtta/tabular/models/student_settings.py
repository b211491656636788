"""How a refitted student's settings differ from the original's."""

from collections.abc import Mapping
from typing import Any

# The teacher's outputs hold their effect already. None of the rest has rows to stop early on.
NEUTRAL = {
    **{"class_weight": None, "scale_pos_weight": 1, "is_unbalance": False, "warm_start": False},
    **dict.fromkeys(["early_stopping_rounds", "early_stopping_round", "callbacks"]),
}
MORE_TREES = 2  # a student has so many times the original's trees
# Rows for small probabilities have tiny weights, and without a penalty their leaves blow up.
_LEAST_PENALTY = 3.0
_PENALTIES = ("reg_lambda", "lambda_l2", "lambda", "l2_regularization")
_LEAVES, _TREES = ("num_leaves", "max_leaf_nodes", "max_leaves"), ("n_estimators", "max_iter")


def enlarged(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """More and deeper trees for a booster. A mean of passes has more detail, and no noise."""
    own = dict(defaults) | {name: x for name, x in settings.items() if x is not None}
    changes = {name: 4 * own[name] for name in _LEAVES if own.get(name)}
    if own.get("max_depth", 0) > 0:
        changes["max_depth"] = own["max_depth"] + 2
    if not changes or not isinstance(rate := own.get("learning_rate"), float):
        return {}
    changes |= {name: MORE_TREES * own[name] for name in _TREES if name in own}
    penalties = {name: float(own[name]) for name in _PENALTIES if name in own}
    changes |= dict.fromkeys(penalties, max([*penalties.values(), _LEAST_PENALTY]))
    return changes | {"learning_rate": max(rate, min(1.5 * rate, 0.3))}
