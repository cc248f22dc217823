"""Builds the manual as a site. Zensical renders it; this package only gathers its pages."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
