from igrt.io.volumes import write_volume


def select_training_scans(desktop, day, directory):
    write_volume(day.mvct[130:380, 110:400, 10:15], directory / "mvct/a.nrrd")
    write_volume(day.planning[:, :, 30:40], directory / "kvct/b.nrrd")
    desktop.click("Train.mvctButton", directory / "mvct")
    desktop.click("Train.kvctButton", directory / "kvct")


def test_cancelled_training_writes_no_model(desktop, day, tmp_path):
    select_training_scans(desktop, day, tmp_path)
    desktop.click("Train.trainButton", tmp_path / "site.safetensors", wait=False)
    desktop.wait_until_idle(lambda: "Measuring" in desktop.status)
    desktop.click("Status.cancelButton")
    assert not (tmp_path / "site.safetensors").exists()


def test_trained_model_is_used_for_conversion(isolated_desktop, day, tmp_path):
    select_training_scans(isolated_desktop, day, tmp_path)
    isolated_desktop.get_enabled_widget("Train.minutesSpin").setValue(0.1)
    isolated_desktop.click("Train.trainButton", tmp_path / "site.safetensors")
    isolated_desktop.click("Load.openMvctButton", tmp_path / "mvct/a.nrrd")
    isolated_desktop.click("Convert.convertButton")
    assert "site" in isolated_desktop.find_widget("Convert.resultLabel").text()
