//! The operations on images and addresses, whose keywords are part of how they are typed.

use super::Read;
use super::body::Reader;

use crate::syntax::{Args, Form};
use crate::{Image, Imm, Op, Pointer, Space, Ty, Value, Word};

impl<'f> Reader<'_, 'f> {
    /// Operands are evaluated as they are written, and then those with keywords are put in order.
    pub(super) fn image_operation(&mut self, op: Op, form: &'f Form) -> Read<Vec<Value>> {
        let usage = op.usage();
        let mut args = Args::new(form, &usage)?;
        let keyword = |item: &Form| {
            let is_its = |option: &Form| std::ptr::eq(option, item);
            op.extras().iter().copied().find(|extra| args.option(extra.word()).is_some_and(is_its))
        };
        let items = Vec::from_iter(
            form.tail().iter().filter(|item| item.as_keyword().is_none()).map(|item| (keyword(item), item)),
        );
        op.info().takes.iter().try_for_each(|(name, _)| args.next(&format!("its {name}")).map(drop))?;
        args.end()?;

        let (mut operands, mut image, mut positional) = (Vec::new(), None, 0);
        for (extra, item) in items {
            let hint = image.and_then(|image: Image| match extra {
                Some(extra) => image.extra(op, extra),
                None => Some(image.operand(op, positional)),
            });
            let value = self.value(item, hint)?;
            positional += usize::from(extra.is_none());
            image = image.or(self.b.module.image(self.b.ty(value)));
            operands.push((extra, (value, item.span)));
        }
        operands.sort_by_key(|&(extra, _)| extra);
        let (extras, operands): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
        self.emit(form, op, Imm::Extras(extras.into_iter().flatten().collect()), &operands)
    }

    pub(super) fn deref(&mut self, form: &'f Form) -> Read<Vec<Value>> {
        let mut args = Args::new(form, "(deref TYPE address [:layout LAYOUT] [:volatile])")?;
        let mut pointer = Pointer::new(Space::Physical, self.scope.ty(self.b.module, args.next("a type")?)?);
        self.scope.pointer_options(self.b.module, &mut pointer, &args)?;
        let address = args.next("an address")?;
        args.end()?;
        let imm = Imm::Deref(self.b.module.pointer_ty(pointer), args.flag("volatile"));
        let operand = (self.value(address, Some(Ty::U64))?, address.span);
        self.emit(form, Op::Deref, imm, &[operand])
    }
}
