"""Pictures shared by pages and notebooks. Nothing here imports Streamlit."""

from workbench.charts.comparison import comparison
from workbench.charts.diagram import diagram
from workbench.charts.summary import summary, traffic_summary
from workbench.charts.sweep import sweep
from workbench.charts.traffic import traffic
from workbench.charts.waterfall import waterfall

__all__ = ["comparison", "diagram", "summary", "sweep", "traffic", "traffic_summary", "waterfall"]
