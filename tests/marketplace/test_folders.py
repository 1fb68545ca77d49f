"""An organization as a folder, and `drivethru dev`."""

import re
from uuid import uuid4

import pytest
import yaml

from tests.support import patient
from tests.support.documents import pdf
from tests.support.models import ScriptedModel
from tests.support.services import until

SKILL = "---\ndescription: For refunds.\naudience: customers\n---\nBe kind."


@pytest.fixture
def folder(tmp_path, upstreams):
    class Folder:
        path, slug, model = tmp_path / "hotel", f"hotel-{uuid4().hex[:6]}", ScriptedModel(upstreams, ["Hello."])

        def write(self, name, content):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    made = Folder()
    own = {"model": made.model.manifest(), "knowledge": [{"name": "guide", "audience": "customers"}]}
    for name, content in {
        "organization.yaml": f"slug: {made.slug}",
        "desk/agent.yaml": yaml.safe_dump(own),
        "desk/instructions.md": "\ufeffCharge ${PRICE}.\r\nBe brief.\r\n",
        "desk/playbook.md": "Backorder.",
        "desk/knowledge/guide.pdf": pdf("Breakfast is at seven."),
        "desk/knowledge/staff/notes.txt": "Upgrades are free.",
        "desk/knowledge/.DS_Store": b"\0",
        "desk/skills/refunds/SKILL.md": SKILL,
        "desk/subagents/checker.md": "---\ndescription: Checks.\ntools: recall, remember\n---\nCheck.",
    }.items():
        made.write(name, content)
    return made


def exported(site, folder):
    return yaml.safe_load(site.command("export", folder.slug))["organizations"][0]["agents"][0]


def test_a_folder_is_applied_and_a_bad_document_keeps_no_other_from_loading(site, folder):
    assert site.command("validate", folder.path).endswith("is valid.\n")
    folder.write("desk/knowledge/locked.pdf", pdf("No", password="secret"))
    ran = site.run("apply", folder.path)
    assert ran.code == 1 and "locked.pdf was not loaded. It is encrypted" in ran.err
    desk = exported(site, folder)
    assert (desk["instructions"], desk["playbook"]) == ("Charge $${PRICE}.\nBe brief.", "Backorder.")
    assert desk["knowledge"] == [
        {"name": "guide", "audience": "customers", "text": "Breakfast is at seven."},
        {"name": "staff/notes", "audience": "organization", "text": "Upgrades are free."},
    ]
    assert (desk["skills"][0]["audience"], desk["subagents"][0]["tools"]) == ("customers", ["recall", "remember"])
    (folder.path / "desk/knowledge/locked.pdf").unlink()
    folder.write("desk/skills/refunds/SKILL.md", SKILL.replace("audience: customers\n", ""))
    assert 'skill refunds, audience: from "customers" to "organization"' in site.command(
        "apply", "--dry-run", folder.path
    )


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("desk/agent.yaml", "name: Desk\nhold_second: 5", r"desk/agent.yaml:2: hold_second: Unknown key"),
        ("desk/agent.yaml", "name: [", r"desk/agent.yaml: line 1: This is not valid YAML"),
        ("desk/agent.yaml", "knowledge: [{name: gide, audience: customers}]", "No file in knowledge/ is named gide"),
        ("desk/Playbook.txt", "Go.", "Did you mean 'playbook.md'"),
        ("desk/playbook.md", "Café".encode("cp1252"), r"playbook.md: It is not UTF-8"),
        ("desk/skills/loose.md", SKILL, "skills/NAME/SKILL.md"),
        ("desk/subagents/checker.md", "---\ndescription: A\ntool: [a]\n---\nB", r"checker.md: tool: .*mean 'tools'"),
    ],
)
def test_a_slip_is_named_with_its_file(site, folder, name, content, words):
    folder.write(name, content)
    ran = site.run("validate", folder.path)
    assert ran.code == 1 and re.search(words, ran.err), ran.err


@pytest.mark.once
def test_dev_serves_each_good_save_and_drops_only_what_has_left_the_folder(new_site, folder):
    site = new_site()
    folder.write("other/agent.yaml", "")
    process = site.spawn("dev", folder.path, "--port", site.port)
    until(lambda: f"/agents/{folder.slug}/desk/playground" in site.log(), 60)
    assert (
        "developer@drivethru.invalid"
        in patient.get(re.search(r"Sign in: (\S+)", site.log())[1], follow_redirects=True).text
    )
    owner, path = site.client(f"{folder.slug}/developer@drivethru.invalid"), f"/organizations/{folder.slug}/agents"

    def told():
        owner.call(f"{folder.slug}/desk", message="Hi")
        return folder.model.requests[-1].system

    folder.write("desk/instructions.md", "Be thorough.")
    until(lambda: "Be thorough." in told())
    folder.write("desk/subagents/checker.md", "No header.")
    folder.write("desk/instructions.md", "Be rude.")
    until(lambda: "last good version" in site.log())
    assert "Be thorough." in told() and "checker.md: It must start with a header" in site.log()
    owner.ok("PATCH", f"{path}/desk", {"knowledge": [{"name": "typed", "text": "On the site."}]})
    for name in ("desk/playbook.md", "desk/knowledge/staff/notes.txt", "other/agent.yaml", "desk/subagents/checker.md"):
        (folder.path / name).unlink()
    until(lambda: "Be rude." in told())
    desk, other = owner.all(path)
    assert [each["name"] for each in desk["knowledge"]] == ["guide", "typed"]
    assert not {"playbook", "subagents"} & desk.keys() and other["slug"] == "other"
    process.terminate()
    assert process.wait(20) == 0
