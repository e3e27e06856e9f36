"""MF, WMF and Blend on a Dask cluster. It needs the extra ``dask``."""

from kithrec.distributed.cluster import local_cluster
from kithrec.distributed.fitting import fit, fit_to_file
from kithrec.distributed.item_lists import write_audiences, write_bought_with
from kithrec.distributed.lists import write_recommendations

__all__ = ["fit", "fit_to_file", "local_cluster", "write_audiences", "write_bought_with", "write_recommendations"]
