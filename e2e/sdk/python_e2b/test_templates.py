import pytest
from e2b import AsyncSandbox, AsyncTemplate, Sandbox, SandboxException, Template


def test_every_description_of_a_template_parses(tmp_path):
    (tmp_path / "note").write_text("hello")
    recipe = Template(file_context_path=tmp_path).from_base_image().set_user("worker").copy("note", "note", gzip=False)
    built = Template.build(recipe, "py-app", tags=["default", "v1"])
    cached = Template.build(recipe, "py-app:v1")
    assert cached.template_id == built.template_id

    box = Sandbox.create(f"{built.template_id}:v1")
    try:
        assert box.commands.run("cat note; stat -c ' %U' note; ! sudo -n true").stdout == "hello worker\n"
    finally:
        box.kill()

    pages = Template.list_builds("py-app", limit=1)
    assert [(b.build_id, b.tags) for _ in range(2) for b in pages.next_items()] == [(cached.build_id, ["v1"]), (built.build_id, ["default"])]
    assert not pages.has_next
    [listed] = [t for t in Template.list().next_items() if t.template_id == built.template_id]
    assert (listed.build_id, listed.build_count, listed.public) == (built.build_id, 2, False)
    assert Template.get_info("py-app").default_build.memory_mb == listed.memory_mb > 0
    assert {t.tag: t.build_id for t in Template.get_tags("py-app")} == {"default": built.build_id, "v1": cached.build_id}
    assert Template.get_info("base").is_default

    assert [Template.delete("py-app"), Template.delete("py-app"), Template.exists("py-app")] == [True, False, False]
    with pytest.raises(SandboxException, match="not found"):
        Sandbox.create(built.template_id)


@pytest.mark.anyio
async def test_a_snapshot_of_the_disk_has_no_processes():
    box = await AsyncSandbox.create()
    try:
        await box.commands.run("echo kept > note; echo lost > /dev/shm/note")
        snapshot = await box.create_snapshot(name="py-disk:one", mode="filesystem")
        await box.pause(mode="filesystem")
        with pytest.raises(SandboxException, match="paused"):
            await box.create_snapshot()
    finally:
        await box.kill()
    assert snapshot.snapshot_id == "default/py-disk:one"
    assert [s.names for s in await AsyncSandbox.list_snapshots(name="py-disk").next_items()] == [[snapshot.snapshot_id]]
    assert "default/py-disk" not in [name for t in await AsyncTemplate.list().next_items() for name in t.names]

    box = await AsyncSandbox.create(snapshot.snapshot_id)
    try:
        assert (await box.commands.run("cat note; ls /dev/shm")).stdout == "kept\n"
    finally:
        await box.kill()
    assert await AsyncSandbox.delete_snapshot(snapshot.snapshot_id)
