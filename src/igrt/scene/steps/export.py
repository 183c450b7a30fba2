"""Export of results, and processing of a course. The front end has already asked about overwriting."""

from pathlib import Path

from igrt.core.structures import StructureSet
from igrt.pipelines.loading import LoadedScan
from igrt.scene.case import CONVERTED, MVCT, PLANNING, PLANNING_CONTOURS
from igrt.scene.steps.base import Step, get_scan_reference
from igrt.scene.steps.contouring import get_contours_on_volume, get_daily_contours, get_segmenter_path
from igrt.scene.steps.registration import get_registration_method, get_validated_registration
from igrt.scene.volumes import get_dicom_file, pull_image
from igrt.worker.jobs.export import ExportCompletedCt, ExportContours, ExportImage, ExportRegistration
from igrt.worker.jobs.fraction import ProcessCourse


class ExportStep(Step):
    def export_image(self, path: Path) -> None:
        converted = pull_image(self.case.require_node(CONVERTED))
        scan = LoadedScan(converted, get_dicom_file(self.case.require_node(MVCT)))
        self._start_export(ExportImage(scan=scan, path=path))

    def export_completed_ct(self, path: Path) -> None:
        planning = self.case.require_node(PLANNING)
        job = ExportCompletedCt(
            converted=LoadedScan(
                pull_image(self.case.require_node(CONVERTED)), get_dicom_file(self.case.require_node(MVCT))
            ),
            planning=LoadedScan(pull_image(planning), get_dicom_file(planning)),
            transform=get_validated_registration(self.case),
            path=path,
        )
        self._start_export(job)

    def export_contours(self, path: Path) -> None:
        self._export_on_scan(get_daily_contours(self.case), MVCT, path)

    def export_reference(self, path: Path) -> None:
        node, planning = self.case.require_node(PLANNING_CONTOURS), self.case.require_node(PLANNING)
        self._export_on_scan(get_contours_on_volume(node, planning), PLANNING, path)

    def export_registration(self, path: Path) -> None:
        transform, method = get_validated_registration(self.case), get_registration_method(self.case)
        fixed, moving = (get_scan_reference(self.case.require_node(role)) for role in (MVCT, PLANNING))
        self._start_export(
            ExportRegistration(transform=transform, fixed=fixed, moving=moving, method=method, path=path)
        )

    def process_course(
        self, patient_directory: Path, output_directory: Path, model_path: Path | None, levels_path: Path | None = None
    ) -> None:
        job = ProcessCourse(
            patient_directory=patient_directory,
            output_directory=output_directory,
            model_path=model_path,
            action_levels_path=levels_path,
            segmenter_path=get_segmenter_path(self.case),
        )
        message = f"The course's table and report are in {output_directory}."
        self.jobs.start_job(job, lambda notes: self.jobs.set_status_message(notes[0], message, *notes[1:]))

    def _export_on_scan(self, contours: StructureSet, role: str, path: Path) -> None:
        scan = get_scan_reference(volume := self.case.require_node(role))
        if scan.dicom_file is None and path.suffix == ".dcm":  # the scan is written too, so its voxels are needed
            scan = LoadedScan(pull_image(volume))
        self._start_export(ExportContours(contours=contours, scan=scan, path=path))

    def _start_export(self, job: ExportImage | ExportCompletedCt | ExportContours | ExportRegistration) -> None:
        self.jobs.start_job(job, lambda notes: self.jobs.set_status_message(f"Saved {job.path.name}.", *notes))
