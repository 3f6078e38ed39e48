from tests.support.projects import PREFLIGHT, shell


def test_a_launch_keeps_its_status_when_our_streams_are_closed(project):
    project.manifest(shell("fine", "true"))
    project.run("approve")
    line = '"$0" exec --phase build -- sh -c "exit 7" >&- 2>&-'
    assert project.call("sh", "-c", line, PREFLIGHT).code == 7
