"""Stands in for the idc-index client, with the same calls. It copies files from $STAND_IN_FILES."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path


class IDCClient:
    def sql_query(self, sql_query):
        return {"SeriesInstanceUID": ["1.2.3"]}

    def download_dicom_series(self, seriesInstanceUID, downloadDir, show_progress_bar=True, dirTemplate=None):
        fault, source = os.environ["STAND_IN_FAULT"], Path(os.environ["STAND_IN_FILES"])
        if fault == "crash":
            raise RuntimeError("Insufficient disk space")
        if fault == "offline":  # The real client logs the failure and returns.
            return
        if fault == "hang":
            transfer = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            (source / "pid.part").write_text(str(transfer.pid))
            (source / "pid.part").rename(source / "pid")
            time.sleep(60)
        shutil.copytree(source, downloadDir, dirs_exist_ok=True)
        if fault == "short":
            min(Path(downloadDir, "CT").iterdir()).unlink()
        if fault in ("CT", "SEG", "SR"):
            os.truncate(min(Path(downloadDir, fault).iterdir()), 20_000)
