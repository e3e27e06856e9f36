"""MF, WMF and SocialWMF, trained by alternating least squares."""
