"""Uses the gallery of a grouping as a person does, with real clicks and keys."""

import re


class Gallery:
    def __init__(self, tab):
        self.tab = tab
        self.errors = []
        tab.on("pageerror", lambda error: self.errors.append(error))
        tab.set_default_timeout(20_000)

    def open(self, view):
        self.tab.locator("#tabs").get_by_text(view, exact=True).click()
        self.tab.locator("#tabs [aria-current]", has_text=view).wait_for()

    def button(self, label, within=None):
        return (within or self.tab).get_by_role("button", name=label, exact=True)

    def heading(self, group):
        self.open("Groups")
        name = self.tab.locator("h2 a", has_text=re.compile(f"^{re.escape(group)}$"))
        return self.tab.locator(".head").filter(has=name)

    def choose(self, within, group):
        """Goes down a menu of groups with the arrow key, which must not act by itself."""
        (menu := within.locator("select")).focus()
        for _ in range(menu.locator("option").all_text_contents().index(group)):
            self.tab.keyboard.press("ArrowDown")

    def rename(self, group, name):
        self.button("Rename", self.heading(group)).click()
        self.tab.keyboard.type(name)
        self.tab.keyboard.press("Enter")

    def merge(self, group, into):
        self.choose(heading := self.heading(group), into)
        self.button("Merge", heading).click()

    def move(self, picture, into):
        self.tab.get_by_label("Search by name").fill(picture)
        self.tab.locator(f'.card:has(a[title="{picture}"]) input').click()
        self.choose(self.tab.locator("#selection"), into)
        self.button("Move").click()

    def copy(self, picture):
        self.open("Duplicates")
        return self.tab.locator(f'.copy:has(a[title="{picture}"]) button')

    def keep(self, picture):
        self.copy(picture).click()

    def look_at(self, label):
        options = self.tab.locator("#count option").all_text_contents()
        self.tab.select_option("#count", label=next(x for x in options if x.startswith(label)))

    def save(self, path, label="Save corrections"):
        with self.tab.expect_download() as download:
            self.button(label).click()
        download.value.save_as(path)
        return path

    def groups(self):
        """Reads the name of each picture's group from the cards of a search for all of them."""
        self.tab.get_by_label("Search by name").fill(".png")
        read = "cards => cards.map(card => [card.title, card.querySelector('bdi').textContent])"
        return dict(self.tab.eval_on_selector_all(".card a", read))
