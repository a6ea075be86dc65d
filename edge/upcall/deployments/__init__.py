"""The deployments table: each directory's or buoy's site, position, zone and calibration."""

from upcall.deployments.lookup import Deployment, Deployments
from upcall.deployments.reader import read_deployments

__all__ = ["Deployment", "Deployments", "read_deployments"]
