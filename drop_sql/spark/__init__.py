"""DROP on Spark: the same mathematics and model files as in DuckDB. See docs/spark.md."""

from ..extras import require

require("pyspark", "spark")

from .fitting import fit  # noqa: E402
from .join import knn_join  # noqa: E402
from .models import export_model, import_model, register  # noqa: E402

__all__ = ["export_model", "fit", "import_model", "knn_join", "register"]
