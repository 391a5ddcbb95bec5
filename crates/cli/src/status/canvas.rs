//! Drawing a frame over the last one. The cursor can only go back as far as the screen's top, so a frame
//! is made to fit, and the rows that long lines wrap onto are counted.

use std::io;

use console::{Term, measure_text_width};

use crate::screen;

pub struct Canvas {
    term: Term,
    drawn: String,
}

impl Canvas {
    /// `None` unless the output is a terminal that can move its cursor.
    pub fn open() -> Option<Self> {
        let term = Term::stdout();
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        (term.is_term() && !is_dumb).then_some(Self { term, drawn: String::new() })
    }

    /// Draws `frame(n)` for the most pods, up to `pods`, that fit on the screen.
    pub fn draw(&mut self, pods: usize, frame: impl Fn(usize) -> String) -> io::Result<()> {
        let room = usize::from(self.term.size().0).saturating_sub(1);
        let excess = self.rows(&frame(pods)).saturating_sub(room);
        let frame = frame(if excess > 0 { pods.saturating_sub(excess + 1) } else { pods });
        let mut used = 0;
        let fitting = frame.split_inclusive('\n').take_while(|line| {
            used += self.rows(line);
            used <= room
        });
        let fitting: String = fitting.collect();
        self.replace(fitting)
    }

    /// Draws a frame of any height. Only the last may be higher than the screen.
    pub fn replace(&mut self, frame: String) -> io::Result<()> {
        let frame = frame.replace('\t', " ");
        if frame == self.drawn {
            return Ok(());
        }
        let erase = match self.rows(&self.drawn) {
            0 => String::new(),
            // The first row is erased apart: tmux saves a screen that is erased from its top to the scrollback.
            rows => format!("\r\x1b[{rows}A\x1b[2K\x1b[B\x1b[J\x1b[A"),
        };
        self.drawn = frame;
        screen::print(&(erase + &self.drawn))
    }

    fn rows(&self, text: &str) -> usize {
        let columns = usize::from(self.term.size().1).max(1);
        text.lines().map(|line| measure_text_width(line).div_ceil(columns).max(1)).sum()
    }
}
