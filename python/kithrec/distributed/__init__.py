"""MF and WMF on a Dask cluster. It needs the extra ``dask``."""

from ._cluster import local_cluster
from ._fitting import fit
from ._lists import write_recommendations

__all__ = ["fit", "local_cluster", "write_recommendations"]
