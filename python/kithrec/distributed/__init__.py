"""MF and WMF on a Dask cluster. It needs the extra ``dask``."""

from kithrec.distributed.cluster import local_cluster
from kithrec.distributed.fitting import fit
from kithrec.distributed.lists import write_recommendations

__all__ = ["fit", "local_cluster", "write_recommendations"]
