"""Adapters for scikit-learn, LightGBM, XGBoost and CatBoost."""
