"""Linear algebra. LAPACK works by columns, so most results are column-major."""
