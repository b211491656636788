"""The stages behind `fit` and `inspect`: a first plan, which needs no labels."""

from dataclasses import replace

from gtta.core.data import Data
from gtta.core.plan import Mixture, Plan
from gtta.core.view import Plain
from gtta.report.summary import Report
from gtta.tuning import unlabelled
from gtta.tuning.cache import Cache
from gtta.tuning.planner import NOTHING_TO_PERTURB, Planner
from gtta.tuning.strategy import strategy_for


def start(planner: Planner, plan: Plan, data: Data) -> Report:
    """The plan after `fit`: the user's views as given, or else the cautious plan."""
    if planner.views is None or not plan.schema.can_vary:
        return cautious(planner, plan, data)
    views = planner.named_views(plan, data)
    if all(view.moves for view in views):  # so that every pixel is covered
        views.insert(0, Plain())
    if views[0].moves:  # the first view tells where and when things are
        views.sort(key=lambda view: view.moves)
    views = unlabelled.within_budget(views, planner.budget)
    mixture = unlabelled.as_given(_sample_cache(planner, plan, data), views)
    note = "Your views are used as given. Call tune or evaluate with labels to measure them."
    return Report(replace(plan, mixture=mixture), len(data), (note,))


def built_in(planner: Planner, plan: Plan, stand_ins: Data) -> Report:
    """The plan of a model that has its own preprocessing, before any input has been seen."""
    if planner.views is None:
        mixture = planner.strategy(plan, stand_ins).built_in()
        return Report(replace(plan, mixture=mixture), 0, ("This is the built-in plan.",))
    for view in planner.named_views(plan, stand_ins):
        if any(part.needs_inputs for part in view.parts):
            raise ValueError(f"{view} learns from the inputs. Call fit or tune first.")
    return start(planner, planner.with_statistics(plan, stand_ins, training=False), stand_ins)


def cautious(planner: Planner, plan: Plan, data: Data) -> Report:
    strategy, cache = planner.strategy(plan, data), _sample_cache(planner, plan, data)
    plan = replace(plan, mixture=strategy.cautious(cache), rival=Mixture())
    note = "That takes labels. Until then the plan is a cautious one."
    notes = note if plan.schema.can_vary else NOTHING_TO_PERTURB, *cache.notes()
    return Report(plan, len(data), (*notes, *strategy.cautions(plan.statistics)))


def _sample_cache(planner: Planner, plan: Plan, data: Data) -> Cache:
    most = strategy_for(plan).most_unlabelled
    return Cache([planner.engine(plan)], data.sample(most, plan.seed))
