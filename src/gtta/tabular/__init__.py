"""Tables: their schema, views, tuning candidates, models and files."""

from gtta.registry import register

register("gtta.tabular.schema:TableSchema", "schema", "table")
register("gtta.tabular.strategy:TableStrategy", "strategy", "table")
register("gtta.tabular.views.spaces:RowVectors", "vectors", "table")
for _name in ("Feature", "Rank", "Clip"):
    register(f"gtta.tabular.views.columnwise:{_name}", "view")
for _name in ("Local", "Focus"):
    register(f"gtta.tabular.views.local:{_name}", "view")
register("gtta.tabular.models.sklearn:Estimator", "adapter")
for _name in ("CatBoost", "XGBoostBooster", "LightGBMBooster"):
    register(f"gtta.tabular.models.boosters:{_name}", "adapter")
for _name in ("SkopsLoader", "BoosterLoader"):
    register(f"gtta.tabular.models.loaders:{_name}", "loader")
register("gtta.tabular.reader:TableReader", "reader")
for _name in ("SWEEPS", "MOVED_ROWS"):
    register(f"gtta.tabular.plots:{_name}", "plot")
