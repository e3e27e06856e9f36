from typing import Any
import numpy as np
def before_weighting(params, rows):
    d={"factors":64,"epochs":8,"weighting":"log","regularization_exponent":0.0}
    return {k:(d.get(k) if v is None else v) for k,v in params.items()}
def alpha(rows, mean_weight): return 1.5/np.sqrt(rows.nnz/rows.n_rows/rows.n_columns)/mean_weight
def regularization(rows, s, alpha): return float(0.3*s[-1])
