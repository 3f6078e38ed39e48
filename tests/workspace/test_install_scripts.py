"""A setup step runs outside any sandbox, so an agent must not be able to set it off."""

import pytest

from tests.support.setup_steps import configure, runs, step


@pytest.mark.slow
def test_an_agent_that_removes_the_packages_does_not_get_its_install_script_run(project):
    project.write("install.sh", "mkdir deps\n")
    configure(project, step(project, script="sh install.sh"))
    launch = ("exec", "--phase", "build", "--", "sh", "-c")
    assert project.run(*launch, "echo 'echo edited' >> install.sh; rmdir deps").code == 0
    refused = project.run(*launch, "true")
    assert (refused.code, runs(project)) == (125, ["packages"])
    assert "install.sh changed since an agent was launched here" in refused.err
    assert (project.check().code, runs(project)) == (0, ["packages"] * 2)
